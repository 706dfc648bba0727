//! Showing a comparison: on the terminal, as a diff file or a manifest, and as a web page.

pub mod diff_file;
pub mod html;
pub mod json_row;
pub mod manifest;
pub mod notes;
pub mod summary;
pub mod terminal;
