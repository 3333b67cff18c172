apiVersion: v2
name: convoy
description: A Convoy hub, with its own API server and etcd
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [federation, karmada, multi-cluster]
