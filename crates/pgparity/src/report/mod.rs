//! Showing a comparison: on the terminal, as a diff file, and as a web page.

pub mod html;
