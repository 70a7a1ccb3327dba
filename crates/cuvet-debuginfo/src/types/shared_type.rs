//! The types that reach a kernel from the host, as each side lays them out.

use std::ops::Range;

use super::fields::Flat;
use super::{TypeId, Types};

/// How a value reaches the kernel. Offsets are in the parameters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PassedAs {
    Argument {
        offset: u32,
        size: u32,
    },
    Pointer {
        offset: u32,
    },
    /// By its mangled name.
    Variable(String),
}

pub struct SharedType {
    pub passed_as: PassedAs,
    /// What the source calls the carrier.
    name: String,
    host: Flat,
    device: Flat,
    /// The device's bytes that the host has elsewhere.
    moved: Vec<Range<u64>>,
}

impl SharedType {
    /// Those that are classes or structs. `variables` are mangled names.
    pub fn find(host: &Types, device: &Types, kernel: &cuvet_sass::Kernel, variables: &[&str]) -> Vec<Self> {
        let mut found = Vec::new();
        let mut add = |passed_as, name: &str, on_host: TypeId, on_device: TypeId| {
            let (host, device) = (host.flatten(on_host), device.flatten(on_device));
            if host.is_whole && device.is_whole && host.is_record && host.size.min(device.size) >= 8 {
                let moved = device.moved_from(&host).map(|(field, _)| field.offset / 8..field.end().div_ceil(8));
                found.push(SharedType { passed_as, name: name.into(), moved: moved.collect(), host, device });
            }
        };
        let described = host.parameters_of(&kernel.name).zip(device.parameters_of(&kernel.name));
        let described = described.filter(|(host, device)| [host.len(), device.len()] == [kernel.parameters.len(); 2]);
        let (on_host, on_device) = described.unwrap_or_default();
        for ((on_host, on_device), place) in on_host.iter().zip(on_device).zip(&kernel.parameters) {
            add(
                PassedAs::Argument { offset: place.offset, size: place.size },
                &on_device.name,
                on_host.of,
                on_device.of,
            );
            let (ours, theirs) = (device.flatten(on_device.of), host.flatten(on_host.of));
            for (field, on_host) in ours.pair_with(&theirs) {
                let on_host = on_host.filter(|on_host| on_host.offset == field.offset);
                if let Some((on_host, pointee)) = on_host.and_then(|on_host| on_host.pointee).zip(field.pointee) {
                    let name = [&*on_device.name, &field.path].join(if field.path.is_empty() { "" } else { "." });
                    let offset = place.offset.saturating_add((field.offset / 8) as u32);
                    add(PassedAs::Pointer { offset }, &name, on_host, pointee);
                }
            }
        }
        for &name in variables {
            if let Some((on_host, on_device)) = host.variable(name).zip(device.variable(name)) {
                let (ours, theirs) = (device.element_of(on_device.of), host.element_of(on_host.of));
                add(PassedAs::Variable(name.into()), &on_host.name, theirs, ours);
            }
        }
        found
    }

    /// Such as "`View`, the type that `views` points to".
    pub fn what(&self) -> String {
        let (name, type_name) = (&self.name, &self.host.name);
        let kind = if type_name.is_empty() { "the type".into() } else { format!("`{type_name}`, the type") };
        match self.passed_as {
            _ if name.is_empty() => format!("{kind} of an argument"),
            PassedAs::Pointer { .. } => format!("{kind} that `{name}` points to"),
            _ => format!("{kind} of `{name}`"),
        }
    }

    pub fn differs(&self) -> bool {
        !self.moved.is_empty() || self.host.size != self.device.size
    }

    /// Such as "`bias` is at byte 12 on the host and 16 on the device".
    pub fn difference(&self) -> String {
        match self.device.moved_from(&self.host).next() {
            Some((ours, Some(theirs))) if ours.offset != theirs.offset => {
                let (unit, bits) = if (ours.offset | theirs.offset) % 8 == 0 { ("byte", 8) } else { ("bit", 1) };
                let (on_host, on_device) = (theirs.offset / bits, ours.offset / bits);
                format!("`{}` is at {unit} {on_host} on the host and {on_device} on the device", ours.path)
            }
            Some((ours, Some(theirs))) => {
                format!("`{}` has {} bits on the host and {} on the device", ours.path, theirs.width, ours.width)
            }
            _ => format!("it has {} bytes on the host and {} on the device", self.host.size / 8, self.device.size / 8),
        }
    }

    /// Whether both sides have the same members, so that only their placing can differ.
    pub fn has_same_fields(&self) -> bool {
        self.device.has_same_fields(&self.host)
    }

    /// Whether the host has these bytes elsewhere. They are counted from the first value, which others may follow.
    pub fn has_moved(&self, bytes: &Range<u64>) -> bool {
        let (size, length) = (self.device.size / 8, bytes.end - bytes.start);
        let overlaps = |moved: &Range<u64>| moved.start < bytes.start % size + length && bytes.start % size < moved.end;
        bytes.start >= size && self.device.size != self.host.size || self.moved.iter().any(overlaps)
    }

    /// Whether the bytes, counted likewise, start or end inside one of the host's scalars.
    pub fn cuts_a_member(&self, bytes: &Range<u64>) -> bool {
        let is_inside = |byte: u64| {
            let bit = byte % (self.host.size / 8) * 8;
            let mut around = self.host.fields.iter().filter(|field| field.offset < bit && bit < field.end());
            around.any(|field| field.width.is_multiple_of(8) && !(bit - field.offset).is_multiple_of(field.width))
        };
        is_inside(bytes.start) || is_inside(bytes.end)
    }

    /// Whether the byte, counted likewise, lies between members.
    pub fn is_padding(&self, byte: u64) -> bool {
        let (bit, fields) = (byte % (self.host.size / 8) * 8, &self.host.fields);
        !fields.is_empty() && fields.iter().all(|field| bit + 8 <= field.offset || field.end() <= bit)
    }

    /// Whether the kernel's code takes an argument of another size than the host passes.
    pub fn is_taken_at_another_size(&self) -> bool {
        matches!(self.passed_as, PassedAs::Argument { size, .. } if 8 * u64::from(size) != self.host.size)
    }
}
