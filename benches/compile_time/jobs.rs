//! A user's program with nine keyed operators and a sort, whose rebuild `run` times. It uses only the API of 0.1.0.

use std::cmp::Reverse;

use sortless::{Context, Dataset, Max, Record, Result};

/// `run` edits this line to force a rebuild.
const SALE_COUNT: u64 = 10_000;

#[derive(Record)]
struct Sale {
    customer: u32,
    product: String,
    price: f64,
    quantity: u64,
}

fn generate_sales(cx: &Context) -> Dataset<'static, Sale> {
    cx.range(0..SALE_COUNT).map(|id| Sale {
        customer: (id % 97) as u32,
        product: format!("product {}", id % 31),
        price: (id % 500) as f64 / 4.0,
        quantity: id % 7 + 1,
    })
}

fn generate_customers(cx: &Context) -> Dataset<'static, (u32, String)> {
    cx.range(0..90).map(|id| (id as u32, format!("customer {id}")))
}

fn main() -> Result<()> {
    let cx = &Context::new()?;
    let by_customer = || generate_sales(cx).map(|sale| (sale.customer, sale.price));
    let by_product =
        || generate_sales(cx).emit(|sale, out| out.push((sale.product, sale.quantity)));

    let revenue = by_customer().sum_by_key().join(generate_customers(cx));
    println!("{:?}", revenue.order_by(|(_, (total, _))| Reverse(total)).limit(3).collect()?);

    let words = generate_customers(cx).emit(|(_, name), out| out.extend(name.split(' ')));
    println!("{}", words.count_by_value().count()?);

    let largest = by_product().map_values(|quantity| (1u64, Max(quantity))).sum_by_key();
    println!("{}", largest.count()?);

    let cheapest = by_customer().reduce_by_key(|min, price| *min = min.min(price));
    println!("{}", cheapest.anti_join(generate_customers(cx)).count()?);

    let medians = by_product().group_by_key().order_by(|quantity| quantity);
    println!("{}", medians.map_values(|values| values.get(values.len() / 2)).count()?);

    let pairs = generate_sales(cx).map(|sale| (sale.customer, sale.quantity)).distinct();
    println!("{}", pairs.left_join(generate_customers(cx)).count()?);
    Ok(())
}
