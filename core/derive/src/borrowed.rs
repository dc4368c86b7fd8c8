//! The borrowed twin of a record: `OrderRef` for `Order`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Fields, Generics, Ident, parse_quote};

use crate::shape::Shape;

/// The record's generics, after the lifetime of what its twin borrows.
pub(crate) fn generics(shape: &Shape<'_>, lifetime: &TokenStream) -> Generics {
    let mut generics = shape.generics_with(&quote!(::sortless::Record));
    generics.params.insert(0, parse_quote!(#lifetime));
    generics
}

/// The twin's definition, and the traits that make it pleasant to use.
pub(crate) fn define(shape: &Shape<'_>, twin: &Ident) -> TokenStream {
    let (name, visibility, generics) =
        (shape.name, shape.visibility, generics(shape, &quote!('__row)));
    let (params, arguments, bounds) = generics.split_for_impl();
    let (_, owned_arguments, _) = shape.generics.split_for_impl();
    let owned = quote!(#name #owned_arguments);

    let fields = shape.cases.iter().map(|case| borrowed_fields(case.fields));
    let definition = match shape.cases[0].fields {
        _ if shape.is_enum() => {
            let variants = shape.cases.iter().map(|case| case.variant);
            quote!(enum #twin #generics #bounds { #(#variants #fields),* })
        }
        Fields::Named(_) => quote!(struct #twin #generics #bounds #(#fields)*),
        _ => quote!(struct #twin #generics #(#fields)* #bounds;),
    };

    // `for<..>` defers the bound, so that a record with no `Debug` still compiles.
    let mut debug = generics.clone();
    debug.make_where_clause().predicates.push(parse_quote!(for<'__any> #owned: ::core::fmt::Debug));
    let debug_bounds = &debug.where_clause;

    let mut view = generics.clone();
    view.params.insert(0, parse_quote!('__short));
    view.make_where_clause().predicates.push(parse_quote!('__row: '__short));
    let (view_params, _, view_bounds) = view.split_for_impl();

    let summary = format!("The borrowed form of [`{name}`], which is what closures see.");
    quote! {
        #[doc = #summary]
        #[allow(dead_code, missing_docs)]
        #visibility #definition

        impl #params ::core::marker::Copy for #twin #arguments #bounds {}

        impl #params ::core::clone::Clone for #twin #arguments #bounds {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl #params ::core::fmt::Debug for #twin #arguments #debug_bounds {
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                ::core::fmt::Debug::fmt(&<#owned as ::sortless::Record>::own(*self), f)
            }
        }

        impl #params ::core::convert::From<#twin #arguments> for #owned #bounds {
            fn from(row: #twin #arguments) -> Self {
                <Self as ::sortless::Record>::own(row)
            }
        }

        impl #view_params ::sortless::View<'__short> for #twin #arguments #view_bounds {
            type Record = #owned;
            #[inline(always)]
            fn into_ref(self) -> ::sortless::Ref<'__short, #owned> {
                <#owned as ::sortless::Record>::shorten(self)
            }
        }
    }
}

fn borrowed_fields(fields: &Fields) -> Fields {
    let mut fields = fields.clone();
    for field in &mut fields {
        let owned = &field.ty;
        field.ty = parse_quote!(::sortless::Ref<'__row, #owned>);
        field.attrs.retain(|attribute| attribute.path().is_ident("doc"));
    }
    fields
}
