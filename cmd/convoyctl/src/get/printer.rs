//! Turns what `get` found into text.

use anyhow::ensure;
use convoy_ctl::get::{ClusterClient, Found, Query};
use convoy_ctl::printers::{Documents, Layout, Sheet};
use serde_json::Value;

use super::{Flags, Format};

type All = [(ClusterClient, Found)];

pub struct Printer<'a> {
    flags: &'a Flags,
    /// One object was asked for, so it is printed without a list around it.
    is_single: bool,
    /// `None` for tables.
    documents: Option<Documents>,
    /// By kind, in the order of the command line.
    sheets: Vec<(String, Sheet)>,
}

fn objects(body: &Value) -> Vec<Value> {
    body["items"].as_array().cloned().unwrap_or_default()
}

fn ended(lines: Vec<String>) -> String {
    lines.into_iter().map(|line| line + "\n").collect()
}

impl<'a> Printer<'a> {
    pub fn new(flags: &'a Flags, query: &Query, all: &All) -> anyhow::Result<Self> {
        let has_several_kinds = all.iter().any(|(_, found)| found.qualified_kind() != all[0].1.qualified_kind());
        ensure!(!has_several_kinds || !flags.watches(), "only one kind can be watched at a time");
        let mut sheets: Vec<(String, Sheet)> = Vec::new();
        for (_, found) in all {
            let layout = Layout {
                wide: flags.output == Some(Format::Wide),
                no_headers: flags.no_headers,
                namespaces: flags.namespace.all_namespaces && found.resource.namespaced,
                kinds: flags.show_kind || has_several_kinds,
                events: flags.output_watch_events,
                labels: flags.show_labels,
                label_columns: flags.label_columns.clone(),
            };
            if sheets.iter().all(|(kind, _)| *kind != found.qualified_kind()) {
                sheets.push((found.qualified_kind(), Sheet::new(layout, found.qualified_kind())));
            }
        }
        let documents = match flags.output {
            Some(Format::Documents(syntax)) => Some(Documents::new(syntax, flags.show_managed_fields)),
            _ => None,
        };
        Ok(Self { flags, is_single: matches!(&query.wanted[..], [one] if one.name.is_some()), documents, sheets })
    }

    /// Returns the text to print, and the number of objects that were found.
    pub fn list(&mut self, all: &All, errors: &mut Vec<String>) -> (String, usize) {
        let flags = self.flags;
        let mut parts = Vec::new();
        let mut count = 0;
        let mut has_field = false;
        if let Some(documents) = &mut self.documents {
            for server in super::templates::servers(all) {
                let of_site = all.iter().filter(|(other, _)| other.member_name() == server.member_name());
                let mut listed: Vec<_> = of_site.flat_map(|(_, found)| objects(&found.body)).collect();
                has_field |= flags.sort_by.as_ref().is_some_and(|order| order.sort(&mut listed, |it| it));
                count += listed.len();
                if flags.output_watch_events {
                    parts.extend(listed.into_iter().map(|object| documents.event("ADDED", object)));
                } else if flags.watches() || self.is_single {
                    parts.extend(listed.into_iter().map(|object| documents.object(object)));
                } else {
                    parts.push(documents.list(listed));
                }
            }
        } else {
            for (kind, sheet) in &mut self.sheets {
                let of_kind = all.iter().filter(|(_, found)| found.qualified_kind() == *kind);
                let mut rows: Vec<_> = of_kind
                    .flat_map(|(server, found)| sheet.read(server.member_name(), "ADDED", &found.body))
                    .collect();
                has_field |= flags.sort_by.as_ref().is_some_and(|order| order.sort(&mut rows, |row| &row.object));
                count += rows.len();
                if !flags.watch_only && !rows.is_empty() {
                    parts.push(ended(sheet.lines(&rows)));
                }
            }
        }
        if count > 0
            && !has_field
            && let Some(order) = &flags.sort_by
        {
            errors.push(format!("no object has the field {order} of --sort-by"));
        }
        let separator = if self.documents.is_none() && !flags.no_headers { "\n" } else { "" };
        (if flags.watch_only { String::new() } else { parts.join(separator) }, count)
    }

    pub fn change(&mut self, server: &ClusterClient, change: &str, body: &Value) -> String {
        match (&mut self.documents, self.sheets.first_mut()) {
            (Some(documents), _) if self.flags.output_watch_events => {
                objects(body).into_iter().map(|it| documents.event(change, it)).collect()
            }
            (Some(documents), _) => objects(body).into_iter().map(|it| documents.object(it)).collect(),
            (None, Some((_, sheet))) => {
                let rows = sheet.read(server.member_name(), change, body);
                ended(sheet.lines(&rows))
            }
            (None, None) => String::new(),
        }
    }
}
