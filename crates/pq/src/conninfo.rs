//! Connection strings, parsed by libpq itself.

use std::ptr;

use pq_sys as ffi;

use crate::{Error, ErrorKind, Result, c_string, owned};

/// The keywords and values that a `key=value` string or a URI sets.
///
/// libpq's message for a malformed string can quote it, password included.
pub fn parse_conninfo(text: &str) -> Result<Vec<(String, String)>> {
    let text = c_string(text)?;
    let mut message = ptr::null_mut();
    // SAFETY: libpq returns either an array that ends at a null keyword or a message; both are
    // copied before they are freed.
    unsafe {
        let options = ffi::PQconninfoParse(text.as_ptr(), &mut message);
        if options.is_null() {
            let error = Error::new(ErrorKind::Client, owned(message).unwrap_or_default().trim());
            ffi::PQfreemem(message.cast());
            return Err(error);
        }
        let mut pairs = Vec::new();
        let mut option = options;
        while let Some(keyword) = owned((*option).keyword) {
            pairs.extend(owned((*option).val).map(|value| (keyword, value)));
            option = option.add(1);
        }
        ffi::PQconninfoFree(options);
        Ok(pairs)
    }
}
