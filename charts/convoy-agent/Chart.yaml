apiVersion: v2
name: convoy-agent
description: The agent of a Convoy pull member
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [federation, karmada, multi-cluster]
