//! Pads cells into columns. The widths are remembered, so that the rows of a watch line up with earlier ones.

#[derive(Default)]
pub(crate) struct Columns(Vec<usize>);

impl Columns {
    pub(crate) fn lines(&mut self, rows: impl IntoIterator<Item = Vec<String>>) -> Vec<String> {
        let rows: Vec<Vec<_>> = rows.into_iter().map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
        for row in &rows {
            self.0.resize(self.0.len().max(row.len()), 0);
            for (width, cell) in self.0.iter_mut().zip(row) {
                *width = cell.chars().count().max(*width);
            }
        }
        let line = |row: &Vec<String>| {
            let cells: Vec<_> = row
                .iter()
                .zip(&self.0)
                .map(|(cell, width)| cell.clone() + &" ".repeat(width - cell.chars().count()))
                .collect();
            cells.join("   ").trim_end().to_owned()
        };
        rows.iter().map(line).collect()
    }
}

/// Cuts a cell at its first line break and removes control characters. The text comes from a member, which must not be
/// able to forge a row or send escape sequences to the terminal.
fn printable(cell: &str) -> String {
    let (first, more) = cell.split_once(['\n', '\r']).map_or((cell, ""), |(first, _)| (first, "..."));
    first.replace(char::is_control, " ") + more
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_rows_keep_the_widths_and_a_cell_stays_on_its_line() {
        let mut columns = Columns::default();
        assert_eq!(columns.lines([vec!["größer".into(), "a".into()]]), ["größer   a"]);
        assert_eq!(columns.lines([vec!["b".into(), "c\u{1b}d\ne".into()]]), ["b        c d..."]);
    }
}
