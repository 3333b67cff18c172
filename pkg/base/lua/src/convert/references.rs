//! The paths at which the reference objects have `{}` or `[]`.

use std::collections::HashMap;

use serde_json::{Map, Value};

/// One step into a table.
pub enum Step {
    Field(String),
    /// Counted from 1.
    Item(usize),
}

/// A tree of the paths at which some reference has an empty object or list. All items of a list share one path.
#[derive(Default)]
pub struct EmptyPaths<'a> {
    object: bool,
    list: bool,
    /// `None` stands for any item.
    children: HashMap<Option<&'a str>, Self>,
}

impl<'a> EmptyPaths<'a> {
    pub fn of(references: &[&'a Value], nesting: usize) -> Self {
        let mut paths = Self::default();
        for reference in references {
            paths.add(reference, nesting);
        }
        paths
    }

    fn add(&mut self, value: &'a Value, nesting: usize) {
        self.object |= value.as_object().is_some_and(Map::is_empty);
        self.list |= value.as_array().is_some_and(Vec::is_empty);
        let Some(nesting) = nesting.checked_sub(1) else { return };
        let fields = value.as_object().into_iter().flatten().map(|(key, field)| (Some(key.as_str()), field));
        let items = value.as_array().into_iter().flatten().map(|item| (None, item));
        for (key, child) in fields.chain(items).filter(|(_, child)| child.is_object() || child.is_array()) {
            self.children.entry(key).or_default().add(child, nesting);
        }
    }

    pub fn resolve(&self, path: &[Step]) -> Option<Value> {
        let mut node: &EmptyPaths<'_> = self;
        for step in path {
            node = node.children.get(&match step {
                Step::Field(key) => Some(key.as_str()),
                Step::Item(_) => None,
            })?;
        }
        if node.object { Some(Value::Object(Map::new())) } else { node.list.then(|| Value::Array(Vec::new())) }
    }
}
