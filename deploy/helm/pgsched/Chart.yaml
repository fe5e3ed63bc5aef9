apiVersion: v2
name: pgsched
description: A Kubernetes batch scheduler whose memory is PostgreSQL
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.30.0-0"
