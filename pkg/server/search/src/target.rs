//! Parses the path and query of a Kubernetes API request.

use std::collections::BTreeMap;

use convoy_member_client::Failure;
use convoy_runtime::{Key, Resource};
use http::Uri;
use percent_encoding::percent_decode_str;

use crate::bad_request;

#[derive(Clone, Debug, Default)]
pub struct Target {
    pub api_version: String,
    pub plural: String,
    /// The namespace and the name. Either is empty if the path does not give it.
    pub key: Key,
    pub subresource: String,
    pub query: Query,
}

impl Target {
    /// `None` for a path that names no resource, such as a discovery path.
    pub fn parse(uri: &Uri) -> Result<Option<Self>, Failure> {
        let path = percent_decode_str(uri.path()).decode_utf8_lossy();
        let segments: Vec<&str> = path.split('/').filter(|segment| !segment.is_empty()).collect();
        if segments.contains(&"..") {
            return Err(bad_request("the path must not contain '..'"));
        }
        let (api_version, rest) = match &segments[..] {
            ["api", version, rest @ ..] => ((*version).to_owned(), rest),
            ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
            _ => return Ok(None),
        };
        let (is_old_watch, rest) = rest.strip_prefix(&["watch"]).map_or((false, rest), |rest| (true, rest));
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..] if !matches!(rest, [] | ["status" | "finalize"]) => (*namespace, rest),
            _ => ("", rest),
        };
        let [plural, mut name, subresource] = [0, 1, 2].map(|at| rest.get(at).copied().unwrap_or_default());
        let mut query = Query::parse(uri.query().unwrap_or_default());
        if is_old_watch {
            query.set("watch", "true");
            if !name.is_empty() {
                query.set("fieldSelector", &format!("metadata.name={}", std::mem::take(&mut name)));
            }
        }
        let key = Key::new(namespace, name);
        let subresource = subresource.to_owned();
        Ok((!plural.is_empty()).then(|| Self { api_version, plural: plural.to_owned(), key, subresource, query }))
    }

    /// The path of the object or collection, with `namespace` in place of the namespace that was requested.
    pub fn path(&self, namespace: &str) -> String {
        let (api_version, plural) =
            (escape_version(&self.api_version), convoy_runtime::escape(&self.plural).to_string());
        let resource = Resource { api_version, plural, kind: String::new(), namespaced: true };
        if self.key.name.is_empty() {
            resource.collection(namespace)
        } else {
            resource.path(&Key::new(namespace, &self.key.name))
        }
    }
}

pub fn escape_version(api_version: &str) -> String {
    api_version.split('/').map(|part| convoy_runtime::escape(part).to_string()).collect::<Vec<_>>().join("/")
}

/// The query parameters. An empty value is treated as an absent one.
#[derive(Clone, Debug, Default)]
pub struct Query(BTreeMap<String, String>);

impl Query {
    fn parse(text: &str) -> Self {
        let mut query = Self::default();
        // If a parameter is repeated, keep the first value, as the API server does.
        for (name, value) in form_urlencoded::parse(text.as_bytes()).into_owned() {
            query.0.entry(name).or_insert(value);
        }
        query
    }

    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.0.insert(name.to_owned(), value.to_owned());
    }

    pub fn is_on(&self, name: &str) -> bool {
        !["", "0", "false"].contains(&self.get(name).to_lowercase().as_str())
    }

    /// A numeric parameter such as `limit`. Zero gives `None`, since it means no bound.
    pub fn bound(&self, name: &str) -> Result<Option<usize>, Failure> {
        let number = Some(self.get(name)).filter(|text| !text.is_empty()).map(str::parse).transpose();
        let number = number.map_err(|_| bad_request(format!("{name}: must be a whole number, zero or more")))?;
        Ok(number.filter(|number| *number > 0))
    }

    pub fn text(&self) -> String {
        let given = self.0.iter().filter(|(_, value)| !value.is_empty());
        form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(path: &str) -> Option<Target> {
        Target::parse(&path.parse().unwrap()).unwrap()
    }

    #[test]
    fn a_path_is_read_as_the_api_server_reads_it() {
        for (path, expected) in [
            ("/api/v1/pods", "v1 pods  "),
            ("/apis/apps/v1/namespaces/shop/deployments/web/scale", "apps/v1 deployments shop/web scale"),
            ("/api/v1/namespaces/shop", "v1 namespaces shop "),
            ("/api/v1/namespaces/shop/status", "v1 namespaces shop status"),
            ("/api/v1/namespaces/shop/services/a%3Ab/proxy/x/y", "v1 services shop/a:b proxy"),
        ] {
            let Target { api_version, plural, key, subresource, .. } = parse(path).unwrap();
            assert_eq!(format!("{api_version} {plural} {key} {subresource}"), expected);
        }
        assert!(
            ["/", "/version", "/api/v1", "/apis/apps/v1/", "/openapi/v3/apis/apps/v1"]
                .iter()
                .all(|it| parse(it).is_none())
        );
        assert!(Target::parse(&"/api/v1/%2e%2e/secrets".parse().unwrap()).is_err());
    }

    #[test]
    fn text_stays_text_when_it_is_passed_on() {
        let target = parse("/apis/a%3Fb/v1/namespaces/n/c%23d/e%3Ff?labelSelector=a+in+(b)%26watch%3D1").unwrap();
        assert_eq!(target.path("x y"), "/apis/a%3Fb/v1/namespaces/x%20y/c%23d/e%3Ff");
        assert_eq!(target.query.text(), "labelSelector=a+in+%28b%29%26watch%3D1");
    }

    #[test]
    fn the_old_form_of_a_watch_becomes_the_new() {
        let target = parse("/api/v1/watch/nodes/one").unwrap();
        assert_eq!(
            [target.path(""), target.query.text()],
            ["/api/v1/nodes", "fieldSelector=metadata.name%3Done&watch=true"]
        );
    }
}
