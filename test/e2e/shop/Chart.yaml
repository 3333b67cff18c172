apiVersion: v2
name: shop
description: A small application for the tests, with a hook, a test and a CRD
version: 1.0.0
