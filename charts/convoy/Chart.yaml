apiVersion: v2
name: convoy
description: Runs convoy hub against a hub's API server
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [federation, karmada, multi-cluster]
