//! Asks several servers for the same objects, all at once.

use convoy_runtime::{Key, Resource};
use futures::future::join_all;
use serde_json::{Value, json};

use crate::get::cluster_client::{JSON, objects_of, with_query};
use crate::get::kinds::qualified;
use crate::get::survey::Problem;
use crate::get::{ClusterClient, Error, Kinds, PartialResult};

const TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io,application/json";

/// One object, or all of a kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wanted {
    pub kind: String,
    pub name: Option<String>,
}

impl Wanted {
    /// From kubectl's forms: `TYPE[,TYPE] [NAME...]` and `TYPE/NAME...`.
    pub fn parse(words: &[String]) -> Result<Vec<Self>, Error> {
        let one = |kind: &str, name: Option<&str>| match name {
            _ if kind.is_empty() => Err(Error::Arguments("a type is missing".into())),
            Some(name) if ["", ".", ".."].contains(&name) || name.contains('/') => {
                Err(Error::Arguments(format!("{name:?} is not a name")))
            }
            _ => Ok(Self { kind: kind.to_owned(), name: name.map(str::to_owned) }),
        };
        let (kinds, names) = words.split_first().ok_or_else(|| Error::Arguments("a type is missing".into()))?;
        if kinds.contains('/') {
            let pair = |word: &String| match word.split_once('/') {
                Some((kind, name)) => one(kind, Some(name)),
                None => Err(Error::Arguments(format!("{word:?} has no type"))),
            };
            words.iter().map(pair).collect()
        } else if names.is_empty() {
            kinds.split(',').map(|kind| one(kind, None)).collect()
        } else {
            kinds.split(',').flat_map(|kind| names.iter().map(move |name| one(kind, Some(name)))).collect()
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// The server's own columns, with each object's metadata.
    Table,
    TableWithObjects,
    Objects,
    /// Checks only that the server would answer the request.
    Probe,
}

pub struct Query {
    pub wanted: Vec<Wanted>,
    /// Empty for all namespaces.
    pub namespace: String,
    pub labels: String,
    pub fields: String,
    pub shape: Shape,
    /// Whether a watch follows. A named object is then requested as a list with a field selector, so that the watch
    /// also sees the object appear in a cluster that does not have it yet.
    pub for_watch: bool,
    pub ignore_not_found: bool,
}

pub struct Found {
    pub resource: Resource,
    pub(crate) name: Option<String>,
    /// A Table, or a list whose items have their kind.
    pub body: Value,
}

impl Found {
    pub fn qualified_kind(&self) -> String {
        qualified(&self.resource)
    }
}

impl Query {
    /// The results are in the order of `wanted`, and then of `servers`.
    pub async fn run(&self, servers: &[ClusterClient]) -> PartialResult<Found> {
        let mut questions: Vec<Vec<_>> = self.wanted.iter().map(|_| Vec::new()).collect();
        for (server, answers) in servers.iter().zip(join_all(servers.iter().map(|server| self.ask(server))).await) {
            for (question, answers) in questions.iter_mut().zip(answers) {
                question.extend(answers.into_iter().map(|answer| (server.clone(), answer)));
            }
        }
        PartialResult::of(questions, self.ignore_not_found)
    }

    async fn ask(&self, server: &ClusterClient) -> Vec<Vec<Result<Found, Problem>>> {
        match server.kinds().await {
            Ok(kinds) => join_all(self.wanted.iter().map(|wanted| self.ask_for(server, &kinds, wanted))).await,
            Err(error) => self.wanted.iter().map(|_| vec![Err(error.clone().into())]).collect(),
        }
    }

    async fn ask_for(&self, server: &ClusterClient, kinds: &Kinds, wanted: &Wanted) -> Vec<Result<Found, Problem>> {
        let resources = kinds.expand(&wanted.kind);
        if resources.is_empty() {
            return vec![Err(Problem::NoKind(format!("the server doesn't have a resource type {:?}", wanted.kind)))];
        }
        let find = async |resource: &Resource| {
            let body = self.fetch(server, resource, wanted.name.as_deref()).await?;
            Ok(Found { resource: resource.clone(), name: wanted.name.clone(), body: as_list(body, resource) })
        };
        join_all(resources.into_iter().map(find)).await
    }

    async fn fetch(&self, server: &ClusterClient, resource: &Resource, name: Option<&str>) -> Result<Value, Problem> {
        let collection = resource.collection(&self.namespace);
        let fields = self.fields_with(name);
        let parameters = self.parameters(&fields);
        match name {
            Some(_) if resource.namespaced && self.namespace.is_empty() => Err(Problem::NoKind(format!(
                "a {} cannot be found by name in all namespaces; give --namespace",
                resource.kind
            ))),
            Some(name) if !self.for_watch => {
                let path = with_query(&resource.path(&Key::new(&self.namespace, name)), &[self.inclusion()]);
                match server.read(&path, self.accept()).await {
                    Err(error) if error.is_not_found() => Err(self.absence(server, resource, &error).await),
                    answer => Ok(answer?),
                }
            }
            _ if self.shape == Shape::Probe => Ok(server
                .read(&with_query(&collection, &[&parameters[..], &[("limit", "1")]].concat()), self.accept())
                .await?),
            _ => Ok(server.read_pages(&collection, &parameters, self.accept()).await?),
        }
    }

    /// Explains a 404. If the namespace itself does not exist, that is more useful to report than the missing object.
    async fn absence(&self, server: &ClusterClient, resource: &Resource, error: &convoy_runtime::Error) -> Problem {
        let namespaces = Resource {
            api_version: "v1".into(),
            kind: "Namespace".into(),
            plural: "namespaces".into(),
            namespaced: false,
        };
        if resource.namespaced && matches!(server.get(&namespaces, &Key::new("", &self.namespace)).await, Ok(None)) {
            return Problem::NoObject(format!("namespaces {:?} not found", self.namespace));
        }
        Problem::NoObject(error.to_string())
    }

    pub(crate) fn fields_with(&self, name: Option<&str>) -> String {
        let escape = |name: &str| name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        name.map_or_else(|| self.fields.clone(), |name| format!("metadata.name={}", escape(name)))
    }

    pub(crate) fn parameters<'a>(&'a self, fields: &'a str) -> [(&'static str, &'a str); 3] {
        [("labelSelector", &self.labels), ("fieldSelector", fields), self.inclusion()]
    }

    fn inclusion(&self) -> (&'static str, &'static str) {
        ("includeObject", if self.shape == Shape::TableWithObjects { "Object" } else { "" })
    }

    pub(crate) fn accept(&self) -> &'static str {
        if self.shape == Shape::Objects { JSON } else { TABLE }
    }
}

/// Returns a Table unchanged, wraps a single object in a list, and sets the kind on the items of a list.
pub(crate) fn as_list(body: Value, resource: &Resource) -> Value {
    if body["kind"] == "Table" && body["apiVersion"] == "meta.k8s.io/v1" {
        body
    } else if body["kind"] == resource.kind.as_str() {
        json!({"metadata": {"resourceVersion": body["metadata"]["resourceVersion"]}, "items": [body]})
    } else {
        let metadata = body["metadata"].clone();
        json!({"metadata": metadata, "items": objects_of(body, resource)})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_read_as_in_kubectl() {
        let parse = |line: &str| match Wanted::parse(&line.split(' ').map(str::to_owned).collect::<Vec<_>>()) {
            Ok(all) => all
                .into_iter()
                .map(|it| format!("{}:{}", it.kind, it.name.unwrap_or_default()))
                .collect::<Vec<_>>()
                .join(" "),
            Err(error) => error.to_string().split(';').next().unwrap().to_owned(),
        };
        assert_eq!(parse("po,svc"), "po: svc:");
        assert_eq!(parse("po,svc a b"), "po:a po:b svc:a svc:b");
        assert_eq!(parse("po/a svc/b"), "po:a svc:b");
        assert_eq!(parse("po/a b"), "\"b\" has no type");
        assert_eq!(parse("po svc/b"), "\"svc/b\" is not a name");
        assert_eq!(parse("po/.."), "\"..\" is not a name");
        assert_eq!(parse("po,"), "a type is missing");
    }
}
