//! The released interface, item by item. If this stops compiling, so do users' programs: add to
//! it, and change nothing that is here.

#[cfg(feature = "agent")]
mod agent;
mod draft;
mod sandbox;
mod toolbox;

/// Holds each function to a signature.
macro_rules! functions {
    ($($function:expr => $signature:ty;)*) => { $(let _: $signature = $function;)* };
}

/// Holds each field of a struct or a variant to a type.
macro_rules! fields {
    ($owner:ty: $($variant:path { $($field:ident: $kind:ty),* $(,)? })*) => {
        $(let _ = |value: $owner| {
            #[allow(irrefutable_let_patterns, reason = "a struct has one shape")]
            if let $variant { $($field,)* .. } = value {
                $(let _: $kind = $field;)*
            }
        };)*
    };
}

/// Holds each type to its traits, and to being shared between threads.
macro_rules! traits {
    ($($($kind:ty),+ => [$($bound:tt)*];)*) => {
        $({
            fn has<T: std::fmt::Debug + Send + Sync + 'static + $($bound)*>() {}
            $(has::<$kind>();)+
        })*
    };
}

use {fields, functions, traits};

/// Holds a future to its output, and to running on any thread.
fn gives<T>(_: impl Future<Output = T> + Send) {}
