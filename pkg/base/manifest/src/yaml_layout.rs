//! Finds where each node of a YAML document is in its text.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use serde_saphyr::granit_parser::{self, Event, Parser, ScalarStyle, StrInput, StructureStyle};

pub(crate) struct Node {
    /// Empty for a value that is left out.
    pub span: Range<usize>,
    pub shape: Shape,
}

pub(crate) enum Shape {
    /// Whether it is a block scalar, whose text means something only at its indentation.
    Scalar {
        is_block: bool,
    },
    Alias(Rc<Node>),
    /// A mapping has its keys and values in turn.
    Collection {
        is_mapping: bool,
        is_block: bool,
        children: Vec<Rc<Node>>,
    },
}

/// The text must have been read without error before, which bounds its depth.
pub(crate) fn layout(text: &str) -> Option<Rc<Node>> {
    let parser = Parser::new_from_str_with_options(text, granit_parser::options! { emit_comments: false });
    let mut reader = Reader { text, parser, anchors: HashMap::new() };
    loop {
        match reader.next()? {
            (Event::StreamStart | Event::DocumentStart(..), _) => {}
            (event, span) => return reader.node(&event, span),
        }
    }
}

struct Reader<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Rc<Node>>,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Option<(Event<'a>, Range<usize>)> {
        let (event, span) = self.parser.next_event()?.ok()?;
        Some((event, span.byte_range()?))
    }

    fn node(&mut self, event: &Event<'a>, mut span: Range<usize>) -> Option<Rc<Node>> {
        let (shape, anchor) = match event {
            Event::Scalar(value, style, anchor, _) => {
                let written = self.text.get(span.clone())?.trim_end();
                let is_left_out = *style == ScalarStyle::Plain && (value.is_empty() || value == "~") && written != "~";
                span.end = span.start + if is_left_out { 0 } else { written.len() };
                (Shape::Scalar { is_block: matches!(style, ScalarStyle::Literal | ScalarStyle::Folded) }, *anchor)
            }
            Event::Alias(anchor) => (Shape::Alias(self.anchors.get(anchor)?.clone()), 0),
            Event::SequenceStart(style, anchor, _) | Event::MappingStart(style, anchor, _) => {
                let (is_mapping, is_block) =
                    (matches!(event, Event::MappingStart(..)), *style == StructureStyle::Block);
                let mut children = Vec::new();
                let closing = loop {
                    match self.next()? {
                        (Event::SequenceEnd | Event::MappingEnd, closing) => break closing,
                        (event, span) => children.push(self.node(&event, span)?),
                    }
                };
                if is_block {
                    let mut written = children.iter().map(|child| &child.span).filter(|span| !span.is_empty());
                    span.end = written.next_back().map_or(span.end, |last| last.end);
                    span.start =
                        if is_mapping { children.first()?.span.start } else { dash(self.text, children.first()?)? };
                } else {
                    span.end = closing.start + 1;
                }
                (Shape::Collection { is_mapping, is_block, children }, *anchor)
            }
            _ => return None,
        };
        let node = Rc::new(Node { span, shape });
        self.anchors.insert(anchor, node.clone());
        Some(node)
    }
}

/// The position of the dash before an item of a block sequence.
pub(crate) fn dash(text: &str, item: &Node) -> Option<usize> {
    let before = text.get(..item.span.start)?;
    let stands_alone = |at: &usize| {
        (*at == 0 || text[..*at].ends_with([' ', '\n'])) && text[at + 1..].starts_with(char::is_whitespace)
    };
    before.rmatch_indices('-').map(|(at, _)| at).find(stands_alone)
}
