//! A request to a metrics API, parsed so that the path sent to members is rebuilt from checked parts only.

use convoy_member_client::Failure;
use convoy_runtime::escape;
use http::{StatusCode, Uri};
use percent_encoding::percent_decode_str;

const SELECTORS: [&str; 3] = ["labelSelector", "fieldSelector", "metricLabelSelector"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Resource,
    Custom,
    External,
}

impl Api {
    pub fn group(self) -> &'static str {
        match self {
            Self::Resource => "metrics.k8s.io",
            Self::Custom => "custom.metrics.k8s.io",
            Self::External => "external.metrics.k8s.io",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Question {
    pub api: Api,
    /// The segments of the path after the API version.
    pub segments: Vec<String>,
    pub selectors: Vec<(String, String)>,
}

/// Whether a server reads the text as one segment of a path. It decodes the path before it resolves `..`.
pub(crate) fn is_plain(segment: &str) -> bool {
    !["", ".", ".."].contains(&segment) && !segment.contains(['/', '%'])
}

impl Question {
    /// Parses a request's URI. Also returns the API version that was requested.
    pub fn parse(uri: &Uri) -> Result<(Self, String), Failure> {
        let decode = |segment| percent_decode_str(segment).decode_utf8_lossy().into_owned();
        let mut segments = uri.path().trim_end_matches('/').split('/').skip(2).map(decode);
        let (group, version) = (segments.next().unwrap_or_default(), segments.next().unwrap_or_default());
        let segments: Vec<_> = segments.collect();
        // The hub has authorised the path exactly as written. Reject segments that a member could resolve to a
        // different path.
        let api = [Api::Resource, Api::Custom, Api::External].into_iter().find(|api| api.group() == group);
        let api = if segments.iter().all(|segment| is_plain(segment)) { api } else { None };
        let api = api
            .ok_or_else(|| Failure(StatusCode::NOT_FOUND, "the server could not find the requested resource".into()))?;

        let mut selectors: Vec<_> =
            form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        if selectors.iter().any(|(name, value)| name == "watch" && !["", "0", "false"].contains(&value.as_str())) {
            return Err(Failure(StatusCode::METHOD_NOT_ALLOWED, "metrics cannot be watched; list them again".into()));
        }
        selectors.retain(|(name, _)| SELECTORS.contains(&name.as_str()));
        Ok((Self { api, segments, selectors }, version))
    }

    pub fn selector(&self, name: &str) -> &str {
        self.selectors.iter().find(|(given, _)| given == name).map_or("", |(_, value)| value)
    }

    pub(crate) fn path(&self, version: &str) -> String {
        let segments = self.segments.iter().flat_map(|segment| ["/".to_owned(), escape(segment).to_string()]);
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.selectors).finish();
        format!("/apis/{}/{version}{}?{query}", self.api.group(), segments.collect::<String>())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_path_and_selectors_are_passed_on() {
        let pass = |rest: &str| {
            let uri = format!("/apis/custom.metrics.k8s.io/v1beta1/{rest}").parse().unwrap();
            Question::parse(&uri)
                .map(|(question, version)| question.path(&version))
                .map_err(|failure| failure.0.as_u16())
        };
        let expected = "/apis/custom.metrics.k8s.io/v1beta1/namespaces/a/pods/%2A/up?labelSelector=a%3Db";
        assert_eq!(pass("namespaces/a/pods/*/up?limit=1&labelSelector=a%3Db"), Ok(expected.into()));
        for stray in
            ["../../../api/v1/secrets", "namespaces/a/%2E%2E/b", "namespaces/a%2F..%2Fb/pods", "namespaces//pods"]
        {
            assert_eq!(pass(stray), Err(404), "{stray}");
        }
        assert_eq!(pass("nodes?watch=true"), Err(405));
    }
}
