//! Karmada's estimator protocol: its methods, and its messages in terms of Convoy's types.

mod messages;
mod read;
#[cfg(test)]
mod tests;
mod write;

pub(crate) use self::messages::{Count, ReplicasRequest, SetsRequest, UnschedulableRequest};
pub(crate) use self::read::Malformed;

/// The gRPC path of a method is this prefix followed by the method's name.
pub(crate) const SERVICE: &str = "/github.com.karmada_io.karmada.pkg.estimator.service.Estimator/";

/// The request of one method.
pub(crate) trait Question: prost::Message + Default + 'static {
    const METHOD: &str;

    fn cluster(&self) -> &str;
}

macro_rules! methods {
    ($($request:ident: $method:literal),*) => {$(
        impl Question for $request {
            const METHOD: &str = $method;

            fn cluster(&self) -> &str {
                &self.cluster
            }
        }
    )*};
}
methods!(
    ReplicasRequest: "MaxAvailableReplicas",
    SetsRequest: "MaxAvailableComponentSets",
    UnschedulableRequest: "GetUnschedulableReplicas"
);
