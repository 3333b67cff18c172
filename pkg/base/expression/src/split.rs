//! Cuts a text into literal text and expressions.

use crate::Error;

#[derive(Clone, Copy)]
pub(crate) enum Piece<'a> {
    Text(&'a str),
    Expression(&'a str),
}

pub(crate) fn split(mut text: &str) -> Result<Vec<Piece<'_>>, Error> {
    let mut pieces = Vec::new();
    while let Some((before, after)) = text.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            pieces.extend([Piece::Text(before), Piece::Text("${")]);
            text = after;
        } else {
            let end = closing_brace(after).ok_or(Error::Unclosed)?;
            pieces.extend([Piece::Text(before), Piece::Expression(&after[..end])]);
            text = &after[end + 1..];
        }
    }
    pieces.push(Piece::Text(text));
    pieces.retain(|piece| !matches!(piece, Piece::Text("")));
    Ok(pieces)
}

/// The braces of a map, and those inside a string, do not end the expression.
fn closing_brace(source: &str) -> Option<usize> {
    let (mut depth, mut quote, mut characters) = (0_usize, None, source.char_indices());
    while let Some((position, character)) = characters.next() {
        match (quote, character) {
            (Some(_), '\\') => _ = characters.next(),
            (Some(opening), _) if character == opening => quote = None,
            (None, '"' | '\'') => quote = Some(character),
            (None, '{') => depth += 1,
            (None, '}') if depth == 0 => return Some(position),
            (None, '}') => depth -= 1,
            _ => {}
        }
    }
    None
}
