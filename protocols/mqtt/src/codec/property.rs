//! The properties of MQTT 5.0.

use super::Version;
use super::wire::{Reader, put_binary, put_variable};
use crate::fault::{Fault, Reason, Result};

const USER_PROPERTY: u8 = 0x26;

/// Declares each property once: its identifier, its name, and the [`Field`]s of its value.
macro_rules! properties {
    ($($id:literal $name:ident($($field:ident: $type:ty),+),)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Property<'a> {
            $($name($($type),+),)+
        }

        impl<'a> Property<'a> {
            fn read(id: u8, reader: &mut Reader<'a>) -> Result<Self> {
                match id {
                    $($id => Ok(Self::$name($(<$type>::read(reader)?),+)),)+
                    _ => Err(Reason::MalformedPacket
                        .because(format!("a client cannot send the property {id:#04x}"))),
                }
            }

            pub fn write(self, out: &mut Vec<u8>) {
                match self {
                    $(Self::$name($($field),+) => {
                        out.push($id);
                        $($field.write(out);)+
                    })+
                }
            }

            fn name(self) -> &'static str {
                match self {
                    $(Self::$name(..) => stringify!($name),)+
                }
            }
        }
    };
}

properties! {
    0x01 PayloadFormat(is_text: bool),
    0x02 MessageExpiry(seconds: u32),
    0x03 ContentType(text: &'a str),
    0x08 ResponseTopic(topic: &'a str),
    0x09 CorrelationData(data: &'a [u8]),
    0x0B SubscriptionId(id: Variable),
    0x11 SessionExpiry(seconds: u32),
    0x12 AssignedClientId(id: &'a str),
    0x13 ServerKeepAlive(seconds: u16),
    0x15 AuthenticationMethod(method: &'a str),
    0x16 AuthenticationData(data: &'a [u8]),
    0x17 RequestProblemInformation(wanted: bool),
    0x18 WillDelay(seconds: u32),
    0x19 RequestResponseInformation(wanted: bool),
    0x1C ServerReference(server: &'a str),
    0x1F ReasonString(text: &'a str),
    0x21 ReceiveMaximum(count: u16),
    0x22 TopicAliasMaximum(count: u16),
    0x23 TopicAlias(alias: u16),
    0x26 User(name: &'a str, value: &'a str),
    0x27 MaximumPacketSize(bytes: u32),
}

impl Property<'_> {
    pub(super) fn misplaced_in(self, place: &str) -> Fault {
        Reason::MalformedPacket.because(format!("{place} cannot have the property {}", self.name()))
    }

    pub(super) fn cannot_be_zero(self) -> Fault {
        Reason::ProtocolError.because(format!("the property {} cannot be 0", self.name()))
    }
}

/// A block of properties, without its length. Only a user property may come twice.
#[derive(Clone, Copy, Debug)]
pub struct Properties<'a> {
    reader: Reader<'a>,
    /// One bit for each identifier.
    seen: u64,
}

impl<'a> Properties<'a> {
    #[inline]
    pub fn new(block: &'a [u8]) -> Self {
        Self { reader: Reader(block), seen: 0 }
    }

    /// Takes the block that comes next. Before 5.0 there is none.
    #[inline]
    pub(super) fn take(reader: &mut Reader<'a>, version: Version) -> Result<Self> {
        let length = if version == Version::V5 { reader.variable()? } else { 0 };
        reader.take(length as usize).map(Self::new)
    }

    #[inline]
    pub(super) fn unread(&self) -> &'a [u8] {
        self.reader.0
    }

    fn read(&mut self) -> Result<Property<'a>> {
        let id = self.reader.byte()?;
        let property = Property::read(id, &mut self.reader)?;
        if self.seen & 1 << id != 0 && id != USER_PROPERTY {
            let cause = format!("the property {} comes twice", property.name());
            return Err(Reason::ProtocolError.because(cause));
        }
        self.seen |= 1 << id;
        Ok(property)
    }
}

impl<'a> Iterator for Properties<'a> {
    type Item = Result<Property<'a>>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        (!self.reader.is_empty()).then(|| self.read())
    }
}

/// A Variable Byte Integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variable(pub u32);

trait Field<'a>: Sized {
    fn read(reader: &mut Reader<'a>) -> Result<Self>;
    fn write(self, out: &mut Vec<u8>);
}

impl Field<'_> for bool {
    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        match reader.byte()? {
            byte @ (0 | 1) => Ok(byte == 1),
            _ => Err(Reason::ProtocolError.because("a property that is 0 or 1 is neither")),
        }
    }

    fn write(self, out: &mut Vec<u8>) {
        out.push(self.into());
    }
}

impl Field<'_> for u16 {
    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        reader.two_bytes()
    }

    fn write(self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.to_be_bytes());
    }
}

impl Field<'_> for u32 {
    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        reader.four_bytes()
    }

    fn write(self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.to_be_bytes());
    }
}

impl Field<'_> for Variable {
    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        reader.variable().map(Self)
    }

    fn write(self, out: &mut Vec<u8>) {
        put_variable(out, self.0 as usize);
    }
}

impl<'a> Field<'a> for &'a [u8] {
    fn read(reader: &mut Reader<'a>) -> Result<Self> {
        reader.binary()
    }

    fn write(self, out: &mut Vec<u8>) {
        put_binary(out, self);
    }
}

impl<'a> Field<'a> for &'a str {
    fn read(reader: &mut Reader<'a>) -> Result<Self> {
        reader.string()
    }

    fn write(self, out: &mut Vec<u8>) {
        put_binary(out, self.as_bytes());
    }
}
