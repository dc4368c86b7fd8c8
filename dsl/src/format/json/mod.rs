//! JSON Lines: one value on each line, shaped as serde would shape it.

mod binding;
mod leaf;
mod read;
mod syntax;
mod template;
mod tokens;
mod write;
