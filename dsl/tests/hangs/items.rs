//! A `limit` or an error ends a job whose channel stays open.

use std::sync::mpsc::{self, Receiver};

use sortless::{Context, Dataset};

use crate::run_with_watchdog;

type CreateSource = fn(&Context, Receiver<u64>) -> Dataset<'static, u64>;
type Operators = fn(Dataset<'static, u64>) -> Dataset<'static, u64>;

#[expect(
    clippy::useless_conversion,
    reason = "`items` treats the iterator of a channel separately"
)]
const SOURCES: [CreateSource; 3] = [
    |cx, receiver| cx.items(receiver),
    |cx, receiver| cx.items(receiver.into_iter()),
    |cx, receiver| cx.items(std::iter::from_fn(move || receiver.recv().ok())),
];

/// Sends the numbers below `sent_count`, keeps the sender open, and asks for every row that they give.
fn assert_limit_returns(cx: &Context, create: CreateSource, sent_count: u64, apply: Operators) {
    let (sender, receiver) = mpsc::channel();
    (0..sent_count).try_for_each(|n| sender.send(n)).unwrap();
    let expected = apply(cx.range(0..sent_count)).collect().unwrap();
    assert_eq!(apply(create(cx, receiver)).limit(expected.len()).collect().unwrap(), expected);
}

#[test]
fn a_limit_returns_once_its_rows_have_been_sent() {
    run_with_watchdog(|cx| {
        let operators: [Operators; 7] = [
            |rows| rows,
            |rows| rows.map(|n| 2 * n).skip(1),
            |rows| rows.filter(|n| n % 3 == 2),
            |rows| rows.filter_map(|n| n.checked_sub(2)),
            |rows| rows.flat_map(|n| [n; 3]),
            |rows| rows.sample(0.5, 1),
            |rows| rows.map(|n| n).throttle(&sortless::Throttle::new(2)),
        ];
        for create in SOURCES {
            for sent_count in [1, 3, 4, 10, 37, 1001] {
                for apply in operators {
                    assert_limit_returns(cx, create, sent_count, apply);
                }
            }
        }
    });
}

#[test]
fn a_large_limit_returns_once_its_rows_have_been_sent() {
    run_with_watchdog(|cx| {
        assert_limit_returns(cx, SOURCES[0], 70_001, |rows| rows.filter(|n| n % 100 == 0));
        assert_limit_returns(cx, SOURCES[2], 70_001, |rows| rows);
    });
}

#[test]
fn a_limit_after_a_broadcast_join_returns() {
    run_with_watchdog(|cx| {
        for create in SOURCES {
            let (sender, receiver) = mpsc::channel();
            (0..20).try_for_each(|n| sender.send(n)).unwrap();
            let joined = create(cx, receiver).key_by(|n| n % 2).join(cx.items([(1u64, ())]));
            assert_eq!(joined.limit(10).count().unwrap(), 10);
        }
    });
}

#[test]
fn an_error_ends_the_wait_for_an_idle_channel() {
    run_with_watchdog(|cx| {
        let (sender, receiver) = mpsc::channel();
        (0..50u64).try_for_each(|n| sender.send(n)).unwrap();
        let rows = cx.items(receiver).try_map(|n| if n < 49 { Ok(n) } else { Err("bad row") });
        assert_eq!(rows.count().unwrap_err().to_string(), "bad row");
        assert!(sender.send(0).is_err(), "the job has dropped the receiver");
    });
}

#[test]
fn each_message_is_processed_before_the_next_is_sent() {
    run_with_watchdog(|cx| {
        for create in &SOURCES[..2] {
            let (sender, receiver) = mpsc::channel();
            sender.send(0).unwrap();
            let (mut sender, mut seen) = (Some(sender), Vec::new());
            let reply = |n| {
                seen.push(n);
                sender = sender.take().filter(|sender| n < 29 && sender.send(n + 1).is_ok());
            };
            create(cx, receiver).for_each(reply).unwrap();
            assert_eq!(seen, Vec::from_iter(0..30));
        }
    });
}
