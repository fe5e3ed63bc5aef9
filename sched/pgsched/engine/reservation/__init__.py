"""Looking ahead: when room will come free, whom to keep it for, and when the others will start."""
