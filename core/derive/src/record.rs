//! The `Record` impl: a schema, a walk over the fields, and its reverse.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Fields, Ident, parse_quote};

use crate::shape::{Case, Shape};
use crate::{borrowed, discriminant};

/// A record with a borrowed twin.
pub(crate) fn borrowing(shape: &Shape<'_>) -> TokenStream {
    let (name, twin) = (shape.name, &format_ident!("{}Ref", shape.name));
    let generics = shape.generics_with(&quote!(::sortless::Record));
    let (params, arguments, bounds) = generics.split_for_impl();
    let twin_generics = borrowed::generics(shape, &quote!('__a));
    let (_, twin_arguments, _) = twin_generics.split_for_impl();

    let each = |value, types, method: TokenStream| {
        shape.convert(
            &value,
            types,
            |field, binding| quote!(<#field as ::sortless::Record>::#method(#binding)),
        )
    };
    let view = each(quote!(self), (name, twin), quote!(view));
    let own = each(quote!(row), (twin, name), quote!(own));
    let shorten = each(quote!(row), (twin, twin), quote!(shorten));
    let (definition, structure) = (borrowed::define(shape, twin), structure(shape, twin));
    quote! {
        #definition

        impl #params ::sortless::Record for #name #arguments #bounds {
            type Ref<'__a> = #twin #twin_arguments;

            #[inline(always)]
            fn view(&self) -> Self::Ref<'_> { #view }
            #[inline]
            fn own(row: Self::Ref<'_>) -> Self { #own }
            #[inline(always)]
            fn shorten<'__a, '__b: '__a>(row: Self::Ref<'__b>) -> Self::Ref<'__a> { #shorten }
            #structure
        }
    }
}

/// A record that is its own borrowed form.
pub(crate) fn copyable(shape: &Shape<'_>) -> TokenStream {
    let (name, mut generics) = (shape.name, shape.generics_with(&quote!(::sortless::Copyable)));
    let fields = shape
        .field_types()
        .map(|field| -> syn::WherePredicate { parse_quote!(#field: ::sortless::Copyable) });
    generics.make_where_clause().predicates.extend(fields);
    let (params, arguments, bounds) = generics.split_for_impl();
    let structure = structure(shape, name);
    quote! {
        impl #params ::sortless::Record for #name #arguments #bounds {
            type Ref<'__a> = Self;

            #[inline(always)]
            fn view(&self) -> Self { *self }
            #[inline(always)]
            fn own(row: Self) -> Self { row }
            #[inline(always)]
            fn shorten<'__a, '__b: '__a>(row: Self) -> Self { row }
            #structure
        }

        impl #params ::sortless::View<'_> for #name #arguments #bounds {
            type Record = Self;
            #[inline(always)]
            fn into_ref(self) -> Self { self }
        }

        impl #params ::sortless::Copyable for #name #arguments #bounds {}
    }
}

/// `SCHEMA`, `write` and `read`, for a record whose borrowed form is named `borrowed`.
fn structure(shape: &Shape<'_>, borrowed: &Ident) -> TokenStream {
    let read_case = |case: &Case<'_>| {
        case.build(borrowed, |field, _| quote!(<#field as ::sortless::Record>::read(reader)?))
    };
    let (schema, write, read);
    if shape.is_enum() {
        let names = shape.cases.iter().map(|case| &case.name);
        let schemas = shape.cases.iter().map(case_schema);
        schema = quote! {
            ::sortless::record::Schema::Enum(&[#(::sortless::record::Variant { name: #names, schema: #schemas }),*])
        };

        let variants = quote!(const { <Self as ::sortless::Record>::SCHEMA.variants() });
        let numbers: Vec<u8> = (0..=u8::MAX).take(shape.cases.len()).collect();
        let patterns = shape.cases.iter().map(|case| case.pattern(borrowed));
        let (fields, cases) =
            (shape.cases.iter().map(write_fields), shape.cases.iter().map(read_case));
        let tags = discriminant::generate_tags(shape.input, &numbers);
        write = quote! {
            let __tags: &[u8] = #tags;
            match row { #(#patterns => writer.variant(__tags[#numbers as usize], &#variants[#numbers as usize], #fields),)* }
        };
        read = quote! {
            match reader.variant(#variants)? {
                #(#numbers => #cases,)*
                _ => return ::core::result::Result::Err(::sortless::record::Malformed),
            }
        };
    } else {
        let case = &shape.cases[0];
        let (pattern, fields) = (case.pattern(borrowed), write_fields(case));
        schema = case_schema(case);
        write = quote! {
            let #pattern = row;
            writer.compound(&<Self as ::sortless::Record>::SCHEMA, #fields);
        };
        read = read_case(case);
    }
    quote! {
        const SCHEMA: ::sortless::record::Schema = #schema;

        #[inline(always)]
        #[allow(unused_variables)]
        fn write(row: Self::Ref<'_>, writer: &mut impl ::sortless::record::FieldWriter) { #write }

        #[inline(always)]
        #[allow(unused_variables, unreachable_patterns)]
        fn read<'__a>(
            reader: &mut impl ::sortless::record::FieldReader<'__a>,
        ) -> ::core::result::Result<Self::Ref<'__a>, ::sortless::record::Malformed> {
            ::core::result::Result::Ok(#read)
        }
    }
}

fn case_schema(case: &Case<'_>) -> TokenStream {
    let kind = if matches!(case.fields, Fields::Named(_)) { quote!(Struct) } else { quote!(Tuple) };
    let (names, types) = (case.field_names.iter(), case.fields.iter().map(|field| &field.ty));
    quote! {
        ::sortless::record::Schema::#kind(&[
            #(::sortless::record::Field { name: #names, schema: <#types as ::sortless::Record>::SCHEMA }),*
        ])
    }
}

/// A closure that writes the fields that the case's pattern has bound.
fn write_fields(case: &Case<'_>) -> TokenStream {
    let writes = case.field_names.iter()
        .zip(case.bindings())
        .map(|(name, (field, binding))| quote!(::sortless::record::FieldWriter::field::<#field>(writer, #name, #binding);));
    quote!(#[inline(always)] |writer| { #(#writes)* })
}
