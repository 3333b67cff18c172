# A hub for `convoy operator` to install. Apply it to the host cluster, not to a hub.
apiVersion: operator.karmada.io/v1alpha1
kind: Karmada
metadata:
  name: demo
spec:
  featureGates: {Failover: true}
