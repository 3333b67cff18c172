//! Edits an image reference as it is written, filling in no default registry or tag.

use std::sync::LazyLock;

use convoy_api::{ImageComponent, ImageOverrider, Operator};
use regex::Regex;

use crate::overrides::Fault;

const TAG: &str = "[A-Za-z0-9_][-A-Za-z0-9_.]{0,127}";
const DIGEST: &str = "[A-Za-z][A-Za-z0-9]*(?:[-_+.][A-Za-z][A-Za-z0-9]*)*:[0-9a-fA-F]{32,}";

static WHOLE_TAG: LazyLock<Regex> = LazyLock::new(|| whole(TAG));
static WHOLE_DIGEST: LazyLock<Regex> = LazyLock::new(|| whole(DIGEST));
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    let label = "[A-Za-z0-9](?:[-A-Za-z0-9]*[A-Za-z0-9])?";
    let host = format!(r"(?:{label}(?:\.{label})*|\[[0-9a-fA-F:]+\])(?::[0-9]+)?");
    let segment = "[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*";
    whole(&format!("((?:{host}/)?{segment}(?:/{segment})*)(?::({TAG}))?(?:@({DIGEST}))?"))
});

fn whole(pattern: &str) -> Regex {
    Regex::new(&format!("^(?:{pattern})$")).expect("the pattern is valid")
}

/// A part that is absent is empty.
struct Image {
    registry: String,
    repository: String,
    tag: String,
    digest: String,
}

/// Applies an overrider to an image reference. `path` is the reference's location in the manifest, for errors.
pub fn overridden(reference: &str, overrider: &ImageOverrider, path: &str) -> Result<String, Fault> {
    let mut image = Image::parse(reference).ok_or_else(|| Fault::MalformedImage(path.to_owned()))?;
    let edited = |part: &str| match overrider.operator {
        Operator::Add => format!("{part}{}", overrider.value),
        Operator::Replace => overrider.value.clone(),
        Operator::Remove => String::new(),
    };
    match overrider.component {
        ImageComponent::Registry => image.registry = edited(&image.registry),
        ImageComponent::Repository => image.repository = edited(&image.repository),
        ImageComponent::Tag if overrider.operator == Operator::Remove => (image.tag, image.digest) = Default::default(),
        ImageComponent::Tag => {
            let version = edited(if image.tag.is_empty() { &image.digest } else { &image.tag });
            image.set_version(version).ok_or_else(|| Fault::MalformedResult(path.to_owned()))?;
        }
    }
    Some(image.text()).filter(|text| REFERENCE.is_match(text)).ok_or_else(|| Fault::MalformedResult(path.to_owned()))
}

impl Image {
    fn parse(reference: &str) -> Option<Self> {
        let parts = REFERENCE.captures(reference)?;
        let [name, tag, digest] = [1, 2, 3].map(|index| parts.get(index).map_or("", |part| part.as_str()));
        let hosted = name.split_once('/').filter(|(first, _)| first.contains(['.', ':']) || *first == "localhost");
        let (registry, repository) = hosted.unwrap_or(("", name));
        Some(Self { registry: registry.into(), repository: repository.into(), tag: tag.into(), digest: digest.into() })
    }

    /// A new tag drops the digest, which would otherwise go on pinning the old image. Returns `None` for a version
    /// that is neither a tag nor a digest.
    fn set_version(&mut self, version: String) -> Option<()> {
        if WHOLE_TAG.is_match(&version) {
            self.tag = version;
            self.digest = String::new();
        } else if WHOLE_DIGEST.is_match(&version) {
            self.tag = String::new();
            self.digest = version;
        } else {
            return None;
        }
        Some(())
    }

    fn text(&self) -> String {
        let Self { registry, repository, tag, digest } = self;
        let separator = |part: &str, separator| if part.is_empty() { "" } else { separator };
        let (slash, colon, at) = (separator(registry, "/"), separator(tag, ":"), separator(digest, "@"));
        format!("{registry}{slash}{repository}{colon}{tag}{at}{digest}")
    }
}
