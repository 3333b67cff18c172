//! Edits one field of a protobuf message of unknown type, and leaves every other byte alone.

use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

/// Applies `change` to each length-delimited field that the field numbers of `path` lead to. The field is dropped if
/// `change` returns `None`. The result is `None` if the message is malformed.
pub fn edit(mut message: &[u8], path: &[u32], change: &impl Fn(&[u8]) -> Option<Vec<u8>>) -> Option<Vec<u8>> {
    let (wanted, deeper) = path.split_first()?;
    let mut edited = Vec::new();
    while !message.is_empty() {
        let start = message;
        let (number, wire_type) = decode_key(&mut message).ok()?;
        let mut value = message;
        skip_field(wire_type, number, &mut message, DecodeContext::default()).ok()?;
        if number != *wanted || wire_type != WireType::LengthDelimited {
            edited.extend(&start[..start.len() - message.len()]);
            continue;
        }
        decode_varint(&mut value).ok()?;
        let value = &value[..value.len() - message.len()];
        let value = if deeper.is_empty() { change(value) } else { Some(edit(value, deeper, change)?) };
        if let Some(value) = value {
            edited.extend(field(number, value));
        }
    }
    Some(edited)
}

pub fn field(number: u32, value: impl Into<Vec<u8>>) -> Vec<u8> {
    let mut encoded = Vec::new();
    prost::encoding::bytes::encode(number, &value.into(), &mut encoded);
    encoded
}
