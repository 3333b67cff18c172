apiVersion: v2
name: shop
description: A small application for the tests, with a hook, a test, a CRD, a webhook and an APIService
version: 1.0.0
