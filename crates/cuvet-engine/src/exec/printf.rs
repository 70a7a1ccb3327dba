//! Device `printf`. As with the driver, the host's C library formats each argument.
#![allow(unsafe_code)]

use std::ffi::{CString, c_int};

use super::{Done, StepContext};

/// The driver takes no more.
const MAX_ARGUMENTS: u32 = 32;
/// A wider field would not fit the driver's buffer.
const WIDEST_FIELD: i64 = 1 << 20;

enum Value {
    Int(u32),
    Long(u64),
    Double(f64),
    Text(CString),
}

/// The packed arguments of one call.
struct Arguments<'c, 'a, 'launch> {
    cx: &'c mut StepContext<'a, 'launch>,
    lane: usize,
    address: u64,
    offset: u64,
    count: u32,
}

/// The text, and how many arguments it used.
pub(super) fn format(cx: &mut StepContext<'_, '_>, lane: usize, format: u64, arguments: u64) -> Done<(Vec<u8>, u32)> {
    let format = cx.c_string(lane, format, usize::MAX)?;
    let mut arguments = Arguments { cx, lane, address: arguments, offset: 0, count: 0 };
    let (mut text, mut rest) = (Vec::new(), &format[..]);
    while let Some(start) = rest.iter().position(|&byte| byte == b'%') {
        text.extend(&rest[..start]);
        let inner = rest[start + 1..].iter().take_while(|byte| b"-+ #0123456789.*hlLzjt".contains(byte)).count();
        let whole;
        (whole, rest) = rest[start..].split_at((inner + 2).min(rest.len() - start));
        match arguments.convert(&whole[1..])? {
            Some(converted) => text.extend(converted),
            None => text.extend(whole),
        }
    }
    text.extend(rest);
    Ok((text, arguments.count))
}

impl Arguments<'_, '_, '_> {
    fn take(&mut self, bytes: u8) -> Done<u64> {
        let offset = self.offset.next_multiple_of(bytes.into());
        (self.offset, self.count) = (offset + u64::from(bytes), self.count + 1);
        self.cx.read_generic(self.lane, self.address.wrapping_add(offset), bytes)
    }

    /// A width or precision, from the digits or the `*` at the start of `spec`.
    fn number(&mut self, spec: &mut &[u8]) -> Done<i64> {
        if let Some(rest) = spec.strip_prefix(b"*") {
            *spec = rest;
            return Ok(i64::from(self.take(4)? as i32).clamp(-WIDEST_FIELD, WIDEST_FIELD));
        }
        let digits = take_while(spec, b"0123456789");
        Ok(digits.iter().fold(0, |value, digit| (value * 10 + i64::from(digit - b'0')).min(WIDEST_FIELD)))
    }

    /// The text for what follows a `%`, or `None` if that is no conversion.
    fn convert(&mut self, mut spec: &[u8]) -> Done<Option<Vec<u8>>> {
        if spec == b"%" {
            return Ok(Some(b"%".to_vec()));
        }
        if self.count >= MAX_ARGUMENTS || self.address == 0 {
            return Ok(None);
        }
        let flags = String::from_utf8_lossy(take_while(&mut spec, b"-+ #0"));
        let width = self.number(&mut spec)?;
        let precision = if take_while(&mut spec, b".").is_empty() { -1 } else { self.number(&mut spec)? };
        let size = take_while(&mut spec, b"hlLzjt");
        let &[conversion] = spec else { return Ok(None) };
        let (size, value) = match (conversion, size) {
            (b'c', _) | (b'd' | b'i' | b'o' | b'u' | b'x' | b'X', b"") => ("", Value::Int(self.take(4)? as u32)),
            (b'd' | b'i' | b'o' | b'u' | b'x' | b'X', b"h") => ("h", Value::Int(self.take(4)? as u32)),
            (b'd' | b'i' | b'o' | b'u' | b'x' | b'X', b"hh") => ("hh", Value::Int(self.take(4)? as u32)),
            (b'd' | b'i' | b'o' | b'u' | b'x' | b'X', _) => ("ll", Value::Long(self.take(8)?)),
            (b'p', _) => ("", Value::Long(self.take(8)?)),
            (b'e' | b'E' | b'f' | b'F' | b'g' | b'G' | b'a' | b'A', _) => {
                ("", Value::Double(f64::from_bits(self.take(8)?)))
            }
            (b's', _) => {
                let (address, limit) = (self.take(8)?, usize::try_from(precision).unwrap_or(usize::MAX));
                ("", Value::Text(CString::new(self.cx.c_string(self.lane, address, limit)?).unwrap_or_default()))
            }
            _ => return Ok(None),
        };
        let format = CString::new(format!("%{flags}*.*{size}{}", conversion as char)).unwrap_or_default();
        Ok(Some(host_format(&format, width as c_int, precision as c_int, &value)))
    }
}

fn take_while<'a>(text: &mut &'a [u8], allowed: &[u8]) -> &'a [u8] {
    let taken;
    (taken, *text) = text.split_at(text.iter().take_while(|byte| allowed.contains(byte)).count());
    taken
}

/// `format` is one conversion that takes a width, a precision and a value of this kind.
fn host_format(format: &CString, width: c_int, precision: c_int, value: &Value) -> Vec<u8> {
    let mut text = vec![0u8; 64];
    loop {
        let (to, room, format) = (text.as_mut_ptr().cast(), text.len(), format.as_ptr());
        // SAFETY: `convert` built the format to match these arguments, and `room` bounds what is written.
        let length = unsafe {
            match value {
                Value::Int(value) => libc::snprintf(to, room, format, width, precision, *value),
                Value::Long(value) => libc::snprintf(to, room, format, width, precision, *value),
                Value::Double(value) => libc::snprintf(to, room, format, width, precision, *value),
                Value::Text(value) => libc::snprintf(to, room, format, width, precision, value.as_ptr()),
            }
        };
        let length = usize::try_from(length).unwrap_or(0);
        text.resize(length + usize::from(length >= room), 0);
        if length < room {
            return text;
        }
    }
}
