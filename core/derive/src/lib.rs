//! The derive macros of [sortless](https://docs.rs/sortless). Use them through that crate.

mod borrowed;
mod discriminant;
mod record;
mod shape;

use proc_macro::TokenStream;
use quote::quote;
use syn::{DeriveInput, parse_macro_input};

use shape::Shape;

/// Makes a struct or enum a `Record`, and generates its borrowed form.
///
/// For `Order` that is `OrderRef<'_>`, with the same fields or variants, each in its own borrowed
/// form. `Order::from(order_ref)` makes an owned copy. A type with no fields at all has nothing to
/// borrow, and is its own borrowed form, so it must derive `Clone` and `Copy` too.
///
/// `#[record(rename = "Unit price ($)")]` on a field or variant sets the name that files use for it.
#[proc_macro_derive(Record, attributes(record))]
pub fn derive_record(input: TokenStream) -> TokenStream {
    expand(&parse_macro_input!(input), |shape| {
        if shape.field_types().next().is_none() {
            record::copyable(shape)
        } else {
            record::borrowing(shape)
        }
    })
}

/// Makes a `Copy` struct or enum a `Copyable` record, which closures take by value. Derive it in
/// place of `Record`.
#[proc_macro_derive(Copyable, attributes(record))]
pub fn derive_copyable(input: TokenStream) -> TokenStream {
    expand(&parse_macro_input!(input), record::copyable)
}

/// Makes a record a `Key`. It compares as `#[derive(Ord)]` does: field by field, and an enum by its
/// variants' discriminants first.
#[proc_macro_derive(Key)]
pub fn derive_key(input: TokenStream) -> TokenStream {
    expand(&parse_macro_input!(input), |shape| {
        let (name, fields) = (shape.name, shape.field_types());
        let mut generics = shape.generics_with(&quote!(::sortless::Key));
        let bounds = &mut generics.make_where_clause().predicates;
        bounds.push(syn::parse_quote!(Self: ::sortless::Record));
        bounds
            .extend(fields.map(|field| -> syn::WherePredicate {
                syn::parse_quote!(#field: ::sortless::Key)
            }));
        let (params, arguments, bounds) = generics.split_for_impl();
        quote!(impl #params ::sortless::Key for #name #arguments #bounds {})
    })
}

fn expand(
    input: &DeriveInput,
    generate: impl Fn(&Shape<'_>) -> proc_macro2::TokenStream,
) -> TokenStream {
    Shape::of(input).map_or_else(syn::Error::into_compile_error, |shape| generate(&shape)).into()
}
