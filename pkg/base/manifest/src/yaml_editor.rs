//! Changes some values of a YAML document, and leaves the rest of its text as it was written.
//!
//! Writing the whole document again would change what other readers find in it: `1.10` would become `1.1`, and the
//! country `NO` would become `false`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use serde_json::{Map, Value, json};

use crate::yaml_layout::{Node, Shape, dash, layout};
use crate::{from_yaml, to_yaml};

/// Returns `text` with the fewest changes that make it read as `new`.
///
/// Some changes cannot be made in place, such as one to a node that an alias repeats. The document is then written in
/// flow style, with no comments, and each unchanged scalar keeps its spelling.
pub fn edit_yaml(text: &str, new: &Value) -> String {
    let (body, ends_line) = (text.trim_start_matches('\u{feff}'), text.ends_with('\n'));
    let lines = if ends_line { body.to_owned() } else { format!("{body}\n") };
    let (Ok(old), Some(root)) = (from_yaml(text), layout(&lines)) else { return to_yaml(new) };
    let mut editor = Editor { text: &lines, edits: Vec::new() };
    let in_place = editor.node(&root, &old, new).and_then(|()| editor.result()).map(|edited| {
        let is_rewritten = matches!(root.shape, Shape::Collection { is_block: false, .. }) && old != *new;
        let edited = if ends_line || is_rewritten { &edited } else { edited.strip_suffix('\n').unwrap_or(&edited) };
        format!("{}{edited}", &text[..text.len() - body.len()])
    });
    let is_right = |candidate: &String| from_yaml(candidate).is_ok_and(|read| read == *new);
    let respelt =
        || Some(editor.flow(&root, &old, new) + "\n").filter(|candidate| !old.is_null() && is_right(candidate));
    in_place.filter(is_right).or_else(respelt).unwrap_or_else(|| to_yaml(new))
}

struct Editor<'a> {
    text: &'a str,
    edits: Vec<(Range<usize>, String)>,
}

impl Editor<'_> {
    fn result(&mut self) -> Option<String> {
        self.edits.sort_by_key(|(range, _)| (range.start, range.end));
        let (mut edited, mut copied) = (String::new(), 0);
        for (range, replacement) in &self.edits {
            edited += self.text.get(copied..range.start)?;
            edited += &if self.text.contains("\r\n") { replacement.replace('\n', "\r\n") } else { replacement.clone() };
            copied = range.end;
        }
        Some(edited + self.text.get(copied..)?)
    }

    /// Returns `None`, with no edit made, if the node has to be replaced together with its key or its dash.
    fn node(&mut self, node: &Node, old: &Value, new: &Value) -> Option<()> {
        let made = self.edits.len();
        let result = match (&node.shape, old, new) {
            _ if old == new => Some(()),
            (Shape::Collection { is_block: false, .. }, ..) => {
                self.edits.push((node.span.clone(), self.flow(node, old, new)));
                Some(())
            }
            (Shape::Collection { children, .. }, Value::Object(old), Value::Object(new)) if !new.is_empty() => {
                self.mapping(node, children, old, new)
            }
            (Shape::Collection { children, .. }, Value::Array(old), Value::Array(new)) if !new.is_empty() => {
                self.sequence(node, children, old, new)
            }
            _ => None,
        };
        if result.is_none() {
            self.edits.truncate(made);
        }
        result
    }

    fn mapping(
        &mut self,
        node: &Node,
        children: &[Rc<Node>],
        old: &Map<String, Value>,
        new: &Map<String, Value>,
    ) -> Option<()> {
        let column = self.column(node.span.start);
        let names = children.iter().step_by(2).map(|key| self.key(key)).collect::<Option<Vec<_>>>()?;
        let last: BTreeMap<_, _> = names.iter().zip(0..).collect();
        for (index, (entry, name)) in children.chunks_exact(2).zip(&names).enumerate() {
            let (key, value) = (&entry[0], &entry[1]);
            let colon = key.span.end + self.text[key.span.end..].find(':')?;
            let end = if value.span.is_empty() { colon + 1 } else { value.span.end };
            match (old.get(name), new.get(name)) {
                // The key `<<` merges others in, and is not among the fields itself.
                (None, _) => {}
                (Some(_), None) => {
                    self.remove(key.span.start..end, children.get(2 * index + 2).map(|it| it.span.start))?;
                }
                // Of a key that is repeated, only the last value is read.
                _ if last[name] != index => {}
                (Some(old), Some(new)) => {
                    if self.node(value, old, new).is_none() {
                        // What an alias stood for is written out, with the spelling that it has at its anchor.
                        let is_alias = matches!(value.shape, Shape::Alias(_));
                        let entry = if is_alias {
                            format!("k: {}", self.flow(value, old, new))
                        } else {
                            block(&json!({"k": new}), column)
                        };
                        self.edits.push((colon..end, entry[1..].to_owned()));
                    }
                }
            }
        }
        for (name, value) in
            new.iter().filter(|(name, value)| !last.contains_key(name) && old.get(*name) != Some(value))
        {
            self.insert(self.end_of_line(node.span.end), &json!({name: value}), column);
        }
        Some(())
    }

    fn sequence(&mut self, node: &Node, items: &[Rc<Node>], old: &[Value], new: &[Value]) -> Option<()> {
        let column = self.column(node.span.start);
        for (index, (before, after)) in pairs(old, new).into_iter().enumerate() {
            let item = before.and_then(|before| items.get(before));
            let start = |item: &Rc<Node>| dash(self.text, item);
            match (item, after) {
                (Some(item), Some(after)) => {
                    let dash = start(item)?;
                    if self.node(item, &old[before?], &new[after]).is_none() {
                        self.edits.push((dash..item.span.end.max(dash + 1), block(&json!([new[after]]), column)));
                    }
                }
                (Some(item), None) => {
                    self.remove(start(item)?..item.span.end, items.get(before? + 1).and_then(start))?;
                }
                (None, after) => {
                    // Insertions are consecutive, and everything before them is paired.
                    let previous = (0..index).take_while(|at| *at < old.len() - common_end(old, new)).last();
                    let at = match previous {
                        Some(previous) => self.end_of_line(items.get(previous)?.span.end),
                        None => node.span.start - column,
                    };
                    self.insert(at, &json!([new[after?]]), column);
                }
            }
        }
        Some(())
    }

    /// Removes an entry's whole lines. An entry that follows a dash on its line gives its place to the `next` one.
    fn remove(&mut self, span: Range<usize>, next: Option<usize>) -> Option<()> {
        let line = span.start - self.column(span.start);
        let starts_line = self.text[line..span.start].trim().is_empty();
        self.edits
            .push((if starts_line { line..self.end_of_line(span.end) } else { span.start..next? }, String::new()));
        Some(())
    }

    fn insert(&mut self, at: usize, entry: &Value, column: usize) {
        self.edits.push((at..at, format!("{:column$}{}\n", "", block(entry, column))));
    }

    fn column(&self, position: usize) -> usize {
        position - self.text[..position].rfind('\n').map_or(0, |at| at + 1)
    }

    fn end_of_line(&self, position: usize) -> usize {
        self.text[position..].find('\n').map_or(self.text.len(), |at| position + at + 1)
    }

    /// The key as [`from_yaml`] reads it.
    fn key(&self, key: &Node) -> Option<String> {
        let read = from_yaml(self.text.get(key.span.clone())?).ok()?;
        Some(read.as_str().map_or_else(|| read.to_string(), str::to_owned))
    }

    /// Writes `new` in flow style, with the order and the spelling of `node` wherever it is the same as `old`.
    fn flow(&self, node: &Node, old: &Value, new: &Value) -> String {
        let written = self.text.get(node.span.clone()).unwrap_or_default();
        match (&node.shape, old, new) {
            (Shape::Alias(target), ..) => self.flow(target, old, new),
            (Shape::Scalar { is_block: false }, ..) if old == new && fits_in_flow(written) => written.to_owned(),
            (Shape::Collection { is_mapping: true, .. }, Value::Object(old), Value::Object(new)) => {
                let mut found = BTreeMap::new();
                self.entries(node, &mut found);
                let mut names: Vec<_> = new.keys().collect();
                names.sort_by_key(|name| found.get(*name).map_or(usize::MAX, |(key, _)| key.span.start));
                let entry = |name: &String| match found.get(name).zip(old.get(name)) {
                    Some(((key, value), old)) => {
                        format!("{}: {}", self.flow(key, &json!(name), &json!(name)), self.flow(value, old, &new[name]))
                    }
                    None => format!("{}: {}", json!(name), new[name]),
                };
                format!("{{{}}}", names.into_iter().map(entry).collect::<Vec<_>>().join(", "))
            }
            (Shape::Collection { children, .. }, Value::Array(old), Value::Array(new)) => {
                let item = |(before, after): (Option<usize>, Option<usize>)| {
                    let (new, earlier) = (&new[after?], before.and_then(|at| Some((children.get(at)?, &old[at]))));
                    Some(earlier.map_or_else(|| new.to_string(), |(node, old)| self.flow(node, old, new)))
                };
                format!("[{}]", pairs(old, new).into_iter().filter_map(item).collect::<Vec<_>>().join(", "))
            }
            _ => new.to_string(),
        }
    }

    /// Collects a mapping's keys and values by name, with those that it merges in.
    fn entries<'n>(&self, node: &'n Node, found: &mut BTreeMap<String, (&'n Node, &'n Node)>) {
        match &node.shape {
            Shape::Alias(target) => self.entries(target, found),
            Shape::Collection { is_mapping: false, children, .. } => {
                children.iter().rev().for_each(|source| self.entries(source, found));
            }
            Shape::Collection { children, .. } => {
                for entry in children.chunks_exact(2) {
                    match self.key(&entry[0]) {
                        Some(name) if name == "<<" => self.entries(&entry[1], found),
                        name => found.extend(name.map(|name| (name, (&*entry[0], &*entry[1])))),
                    }
                }
            }
            Shape::Scalar { .. } => {}
        }
    }
}

fn fits_in_flow(scalar: &str) -> bool {
    let is_quoted = scalar.starts_with(['"', '\'']);
    !scalar.is_empty() && !scalar.contains('\n') && (is_quoted || !scalar.contains([',', '[', ']', '{', '}']))
}

/// The value in block style with no final line break, for text that starts at `column`.
fn block(value: &Value, column: usize) -> String {
    to_yaml(value).lines().collect::<Vec<_>>().join(&format!("\n{:column$}", ""))
}

fn common_end(old: &[Value], new: &[Value]) -> usize {
    old.iter().rev().zip(new.iter().rev()).take_while(|(old, new)| old == new).count()
}

/// Pairs the indexes of two lists: their equal ends with each other, and the rest from the start.
fn pairs(old: &[Value], new: &[Value]) -> Vec<(Option<usize>, Option<usize>)> {
    let end = common_end(old, new);
    let (before, after) = (old.len() - end, new.len() - end);
    let heads = (0..before.max(after)).map(|at| ((at < before).then_some(at), (at < after).then_some(at)));
    heads.chain((0..end).map(|at| (Some(before + at), Some(after + at)))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(text: &str, pointer: &str, value: Option<Value>) -> String {
        let mut new = from_yaml(text).unwrap();
        let (parent, last) = pointer.rsplit_once('/').unwrap();
        match (new.pointer_mut(parent).unwrap(), value) {
            (Value::Array(items), Some(value)) => items.insert(last.parse().unwrap(), value),
            (Value::Array(items), None) => drop(items.remove(last.parse().unwrap())),
            (fields, Some(value)) => fields[last] = value,
            (fields, None) => drop(fields.as_object_mut().unwrap().remove(last)),
        }
        edit_yaml(text, &new)
    }

    #[test]
    fn only_the_changed_lines_change() {
        let text = "# shop\nregion: 'east' # here\nrelease: 1.10\non: NO\nempty:\nnote: |\n  é\n  b\ndb:\n  hosts:\n  - name: a\n    mode: 0640\n  - 1.50\n  tags: [1.10, x] # flow\nlast: 1e3\n";
        for (pointer, value, before, after) in [
            ("/region", Some(json!("west")), "'east'", "west"),
            ("/region", None, "region: 'east' # here\n", ""),
            ("/empty", Some(json!({"a": [1]})), "empty:\n", "empty:\n  a:\n  - 1\n"),
            ("/note", Some(json!("no")), "|\n  é\n  b\n", "\"no\"\n"),
            ("/note", None, "note: |\n  é\n  b\n", ""),
            ("/db/port", Some(json!(5)), "# flow\n", "# flow\n  port: 5\n"),
            ("/db/hosts/0", Some(json!("z")), "  - name", "  - z\n  - name"),
            ("/db/hosts/1", Some(json!("z")), "  - 1.50", "  - z\n  - 1.50"),
            ("/db/hosts/2", Some(json!("z")), "1.50\n", "1.50\n  - z\n"),
            ("/db/hosts/0", None, "  - name: a\n    mode: 0640\n", ""),
            ("/db/hosts/0/name", None, "name: a\n    ", ""),
            ("/db/hosts/0/name", Some(json!("b")), "name: a", "name: b"),
            ("/db/tags/1", None, "[1.10, x]", "[1.10]"),
            ("/more", Some(json!(true)), "1e3\n", "1e3\nmore: true\n"),
        ] {
            let expected = text.replace(before, after);
            assert_eq!(edited(text, pointer, value.clone()), expected, "{pointer}");
            assert_eq!(edited(text.trim_end(), pointer, value.clone()), expected.trim_end(), "{pointer}");
            assert_eq!(
                edited(&text.replace('\n', "\r\n"), pointer, value),
                expected.replace('\n', "\r\n"),
                "{pointer}"
            );
        }
    }

    #[test]
    fn a_repeated_key_is_changed_where_it_counts_and_removed_everywhere() {
        let text = "a:\n- 1\nb: 1.10\na:\n- 2\n- 3\n";
        assert_eq!(edited(text, "/a/2", Some(json!(4))), format!("{text}- 4\n"));
        assert_eq!(edited(text, "/a", None), "b: 1.10\n");
    }

    #[test]
    fn a_change_behind_an_alias_keeps_the_other_scalars_spelling() {
        let text = "base: &b\n  v: 1.10\n  w: NO\ncopy: *b\nmerged:\n  <<: *b\n";
        let expected = "{base: {v: 1.10, w: 2}, copy: {v: 1.10, w: NO}, merged: {v: 1.10, w: NO}}\n";
        assert_eq!(edited(text, "/base/w", Some(json!(2))), expected);
        assert_eq!(edited(text, "/merged/w", Some(json!(2))), format!("{text}  w: 2\n"));
        assert_eq!(edit_yaml("", &json!({"a": 1})), "a: 1\n");
    }
}
