//! Decodes concatenated streams, for the codecs whose crates decode one member at a time.

use std::io::{self, BufRead, BufReader, Read};

const INPUT_BUFFER_BYTES: usize = 32 << 10;

type Input = BufReader<Box<dyn Read + Send>>;

pub(super) fn decode_gzip(input: Box<dyn Read + Send>) -> impl Read + Send {
    use flate2::bufread::GzDecoder;
    Members::new(input, GzDecoder::new, GzDecoder::into_inner)
}

#[cfg(feature = "lz4")]
pub(super) fn decode_lz4(input: Box<dyn Read + Send>) -> impl Read + Send {
    /// `lz4_flex` treats the end of its input as the end of a frame, which would hide a truncation.
    struct FrameInput(Input);

    impl Read for FrameInput {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            match self.0.read(buffer)? {
                0 if !buffer.is_empty() => Err(io::Error::other("it ends inside a frame")),
                len => Ok(len),
            }
        }
    }

    let open_member = |input| lz4_flex::frame::FrameDecoder::new(FrameInput(input));
    Members::new(input, open_member, |decoder| decoder.into_inner().0)
}

/// Zero bytes between and after members are padding, as tape and block devices add, and are skipped.
struct Members<D> {
    /// `None` at the end of the input.
    decoder: Option<D>,
    open_member: fn(Input) -> D,
    close_member: fn(D) -> Input,
}

impl<D> Members<D> {
    fn new(
        input: Box<dyn Read + Send>,
        open_member: fn(Input) -> D,
        close_member: fn(D) -> Input,
    ) -> Self {
        let decoder = open_member(BufReader::with_capacity(INPUT_BUFFER_BYTES, input));
        Self { decoder: Some(decoder), open_member, close_member }
    }
}

impl<D: Read> Read for Members<D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.decoder {
            let len = decoder.read(buffer)?;
            if len > 0 || buffer.is_empty() {
                return Ok(len);
            }
            if let Some(mut input) = self.decoder.take().map(self.close_member)
                && skip_padding(&mut input)?
            {
                self.decoder = Some((self.open_member)(input));
            }
        }
        Ok(0)
    }
}

/// Returns whether any bytes follow the padding.
fn skip_padding(input: &mut Input) -> io::Result<bool> {
    loop {
        let bytes = input.fill_buf()?;
        let padding_len = bytes.iter().take_while(|&&byte| byte == 0).count();
        if padding_len == 0 {
            return Ok(!bytes.is_empty());
        }
        input.consume(padding_len);
    }
}
