"""YuniKorn's labels, annotations, placeholder pods and configuration."""
