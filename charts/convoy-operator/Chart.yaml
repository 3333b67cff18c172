apiVersion: v2
name: convoy-operator
description: Installs and upgrades Convoy hubs from Karmada objects
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [federation, karmada, multi-cluster]
