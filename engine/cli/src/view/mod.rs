//! Lays out what scripts show: styles, Markdown, code and the rows of a screen. It reads and writes no stream.

pub mod brand;
pub mod highlight;
mod inline;
mod markdown;
pub mod screen;
mod table;
pub mod text;
pub mod theme;
