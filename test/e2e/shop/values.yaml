image: shop:1
apiPort: 443
checked: [secrets]
