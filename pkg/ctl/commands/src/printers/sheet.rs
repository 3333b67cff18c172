//! Merges the Tables that several clusters sent for one kind into one table.

use std::sync::Arc;

use convoy_api::keys;
use serde_json::{Value, json};

use crate::printers::columns::Columns;
use crate::printers::{items, text};

/// What the `CLUSTER` column calls the hub. Scripts written for karmadactl look for this word.
const HUB: &str = "Karmada";

/// Maps the position of each cell in a cluster's rows to a column of the sheet, or to `None` if the cell is not shown.
type Places = Arc<[Option<usize>]>;

#[derive(Clone, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag of its own")]
pub struct Layout {
    pub wide: bool,
    pub no_headers: bool,
    pub namespaces: bool,
    pub kinds: bool,
    pub events: bool,
    pub labels: bool,
    pub label_columns: Vec<String>,
}

pub struct Row {
    /// `None` for the hub.
    member: Option<String>,
    event: String,
    places: Places,
    cells: Value,
    pub object: Value,
}

pub struct Sheet {
    layout: Layout,
    qualified_kind: String,
    /// Clusters of different versions may have different columns, so these are matched by title.
    titles: Vec<String>,
    /// The latest column mapping of each cluster. It is kept because a watch sends its column definitions only once.
    places: Vec<(Option<String>, Places)>,
    columns: Columns,
    has_begun: bool,
}

impl Sheet {
    pub fn new(layout: Layout, qualified_kind: String) -> Self {
        Self {
            layout,
            qualified_kind,
            titles: Vec::new(),
            places: Vec::new(),
            columns: Columns::default(),
            has_begun: false,
        }
    }

    /// The rows of a Table, or of a list from a server that makes no Tables.
    pub fn read(&mut self, member: Option<&str>, event: &str, body: &Value) -> Vec<Row> {
        let plain = body["items"].is_array().then(|| plain_table(items(&body["items"])));
        let table = plain.as_ref().unwrap_or(body);
        let member = member.map(str::to_owned);
        let places = match (items(&table["columnDefinitions"]), self.places.iter().find(|(of, _)| *of == member)) {
            ([], Some((_, known))) => known.clone(),
            (definitions, _) => self.place(definitions),
        };
        self.places.retain(|(of, _)| *of != member);
        self.places.push((member.clone(), places.clone()));
        let row = |row: &Value| Row {
            member: member.clone(),
            event: event.to_owned(),
            places: places.clone(),
            cells: row["cells"].clone(),
            object: row["object"].clone(),
        };
        items(&table["rows"]).iter().map(row).collect()
    }

    fn place(&mut self, definitions: &[Value]) -> Places {
        let mut places = Vec::new();
        for definition in definitions {
            let title = text(&definition["name"]).to_uppercase();
            let is_shown = self.layout.wide || definition["priority"].as_i64().unwrap_or(0) == 0;
            let known = (0..self.titles.len()).find(|&n| self.titles[n] == title && !places.contains(&Some(n)));
            places.push(is_shown.then(|| {
                known.unwrap_or_else(|| {
                    self.titles.push(title);
                    self.titles.len() - 1
                })
            }));
        }
        places.into()
    }

    /// The header comes before the first row that is ever printed.
    pub fn lines(&mut self, rows: &[Row]) -> Vec<String> {
        let needs_header = !self.layout.no_headers && !self.has_begun && !rows.is_empty();
        self.has_begun |= !rows.is_empty();
        let header = needs_header.then(|| self.cells(&rows[0]).into_iter().map(|(title, _)| title).collect());
        let rows: Vec<_> = rows.iter().map(|row| self.cells(row).into_iter().map(|(_, cell)| cell).collect()).collect();
        self.columns.lines(header.into_iter().chain(rows))
    }

    /// Returns each cell of the row with the title of its column.
    fn cells(&self, row: &Row) -> Vec<(String, String)> {
        let layout = &self.layout;
        let metadata = &row.object["metadata"];
        let labels = &metadata["labels"];
        let own = self.titles.iter().enumerate().map(|(column, title)| {
            let cell = match row.places.iter().position(|place| *place == Some(column)).map(|n| &row.cells[n]) {
                None | Some(Value::Null) => "<none>".to_owned(),
                Some(Value::String(name)) if layout.kinds && title == "NAME" => {
                    format!("{}/{name}", self.qualified_kind)
                }
                Some(Value::String(cell)) => cell.clone(),
                Some(cell) => cell.to_string(),
            };
            (title.clone(), cell)
        });
        let adoption = match row.member {
            None => "-",
            Some(_) if labels[keys::MANAGED] == "true" => "Y",
            Some(_) => "N",
        };
        let pairs: Vec<_> =
            labels.as_object().into_iter().flatten().map(|(key, value)| format!("{key}={}", text(value))).collect();
        let when = |is_shown: bool, title: &str, cell: &str| is_shown.then(|| (title.to_owned(), cell.to_owned()));

        let mut cells = Vec::new();
        cells.extend(when(layout.namespaces, "NAMESPACE", text(&metadata["namespace"])));
        cells.extend(when(layout.events, "EVENT", &row.event));
        cells.extend(own.clone().take(1));
        cells.extend(when(true, "CLUSTER", row.member.as_deref().unwrap_or(HUB)));
        cells.extend(own.skip(1));
        // Most pods are created by a controller in the member, so karmadactl shows this column for pods only with `-o
        // wide`.
        cells.extend(when(layout.wide || self.qualified_kind != "pod", "ADOPTION", adoption));
        for key in &layout.label_columns {
            cells.extend(when(true, &key.rsplit('/').next().unwrap_or(key).to_uppercase(), text(&labels[key])));
        }
        cells.extend(when(
            layout.labels,
            "LABELS",
            &if pairs.is_empty() { "<none>".to_owned() } else { pairs.join(",") },
        ));
        cells
    }
}

fn plain_table(objects: &[Value]) -> Value {
    let row =
        |it: &Value| json!({"cells": [it["metadata"]["name"], it["metadata"]["creationTimestamp"]], "object": it});
    json!({"columnDefinitions": [{"name": "Name"}, {"name": "Created At"}], "rows": objects.iter().map(row).collect::<Value>()})
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(titles: &[&str], cells: &Value, labels: &Value) -> Value {
        let definitions: Value =
            titles.iter().map(|title| json!({"name": title, "priority": i32::from(*title == "Image")})).collect();
        let object = json!({"metadata": {"namespace": "shop", "labels": labels}});
        json!({"columnDefinitions": definitions, "rows": [{"cells": cells, "object": object}]})
    }

    #[test]
    fn columns_that_differ_between_clusters_are_matched_by_title() {
        let mut sheet = Sheet::new(Layout::default(), "job.batch".into());
        let mut rows = sheet.read(None, "", &table(&["Name", "Age"], &json!(["web", "1h"]), &Value::Null));
        let newer = table(
            &["Name", "Status", "Image", "Age"],
            &json!(["web", 3, "web:1", "5m"]),
            &json!({keys::MANAGED: "true"}),
        );
        rows.extend(sheet.read(Some("east"), "", &newer));
        assert_eq!(
            sheet.lines(&rows),
            [
                "NAME   CLUSTER   AGE   STATUS   ADOPTION",
                "web    Karmada   1h    <none>   -",
                "web    east      5m    3        Y"
            ]
        );
        let event = sheet.read(Some("east"), "MODIFIED", &table(&[], &json!(["web", 4, "web:1", "6m"]), &Value::Null));
        assert_eq!(sheet.lines(&event), ["web    east      6m    4        N"]);
    }

    #[test]
    fn every_added_column_has_its_place() {
        let label_columns = vec!["example.test/team".into()];
        let layout = Layout {
            wide: true,
            namespaces: true,
            kinds: true,
            events: true,
            labels: true,
            label_columns,
            no_headers: false,
        };
        let mut sheet = Sheet::new(layout, "pod".into());
        let rows = sheet.read(
            Some("east"),
            "ADDED",
            &table(&["Name", "Image"], &json!(["web", "web:1"]), &json!({"example.test/team": "till"})),
        );
        let expected = [
            "NAMESPACE   EVENT   NAME      CLUSTER   IMAGE   ADOPTION   TEAM   LABELS",
            "shop        ADDED   pod/web   east      web:1   N          till   example.test/team=till",
        ];
        assert_eq!(sheet.lines(&rows), expected);
    }

    #[test]
    fn a_server_without_tables_still_gives_names() {
        let mut sheet = Sheet::new(Layout { no_headers: true, ..Layout::default() }, "pod".into());
        let rows = sheet.read(Some("east"), "", &json!({"items": [{"metadata": {"name": "web"}}]}));
        assert_eq!(sheet.lines(&rows), ["web   east   <none>"]);
    }
}
