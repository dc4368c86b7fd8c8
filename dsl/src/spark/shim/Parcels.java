package sortless;

import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.io.Serializable;
import java.nio.ByteBuffer;
import org.apache.spark.Partitioner;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.serializer.DeserializationStream;
import org.apache.spark.serializer.SerializationStream;
import org.apache.spark.serializer.Serializer;
import org.apache.spark.serializer.SerializerInstance;
import org.apache.spark.shuffle.ShuffleWriteProcessor;
import org.apache.spark.unsafe.Platform;
import scala.Option;
import scala.reflect.ClassTag;
import scala.reflect.ClassTag$;

/** Carries byte arrays through Spark's shuffle as they are. A key is a partition's number, and is not stored. */
final class Parcels extends Serializer implements Serializable {
  /** A shuffle with no order of keys and no combiner, so Spark groups by partition alone. */
  static ShuffleDependency<Integer, byte[], byte[]> shuffle(Stage stage, int partitions) {
    ClassTag<byte[]> bytes = ClassTag$.MODULE$.apply(byte[].class);
    return new ShuffleDependency<>(stage, new AsNumbered(partitions), new Parcels(), Option.empty(), Option.empty(),
        false, new ShuffleWriteProcessor(), ClassTag$.MODULE$.apply(Integer.class), bytes, bytes);
  }

  private static final class AsNumbered extends Partitioner {
    private final int partitions;

    AsNumbered(int partitions) {
      this.partitions = partitions;
    }

    @Override
    public int numPartitions() {
      return partitions;
    }

    @Override
    public int getPartition(Object key) {
      return (Integer) key;
    }
  }

  private interface Io {
    void run() throws IOException;
  }

  /** Scala declares no exceptions, and Spark expects these as they are. */
  private static void undeclared(Io io) {
    try {
      io.run();
    } catch (IOException failure) {
      Platform.throwException(failure);
    }
  }

  private static final class Writer extends SerializationStream {
    private final DataOutputStream out;

    Writer(OutputStream out) {
      this.out = new DataOutputStream(out);
    }

    @Override
    public <T> SerializationStream writeKey(T key, ClassTag<T> tag) {
      return this;
    }

    @Override
    public <T> SerializationStream writeObject(T parcel, ClassTag<T> tag) {
      undeclared(() -> {
        out.writeInt(((byte[]) parcel).length);
        out.write((byte[]) parcel);
      });
      return this;
    }

    @Override
    public void flush() {
      undeclared(out::flush);
    }

    @Override
    public void close() {
      undeclared(out::close);
    }
  }

  @SuppressWarnings("unchecked")
  private static final class Reader extends DeserializationStream {
    private final DataInputStream in;
    private byte[] parcel;

    Reader(InputStream in) {
      this.in = new DataInputStream(in);
    }

    @Override
    public <T> T readKey(ClassTag<T> tag) {
      return (T) Integer.valueOf(0);
    }

    /** Spark takes an {@code EOFException} for the end of the parcels, so only their end may raise one. */
    @Override
    public <T> T readObject(ClassTag<T> tag) {
      undeclared(() -> {
        int first = in.readUnsignedByte();
        try {
          in.readFully(parcel = new byte[first << 24 | in.readUnsignedByte() << 16 | in.readUnsignedShort()]);
        } catch (EOFException cut) {
          throw new IOException("a shuffle block is cut short", cut);
        }
      });
      return (T) parcel;
    }

    @Override
    public void close() {
      undeclared(in::close);
    }
  }

  @Override
  public boolean supportsRelocationOfSerializedObjects() {
    return true;
  }

  @Override
  public SerializerInstance newInstance() {
    return new SerializerInstance() {
      @Override
      public SerializationStream serializeStream(OutputStream out) {
        return new Writer(out);
      }

      @Override
      public DeserializationStream deserializeStream(InputStream in) {
        return new Reader(in);
      }

      @Override
      public <T> ByteBuffer serialize(T value, ClassTag<T> tag) {
        throw new UnsupportedOperationException("a shuffle uses only streams");
      }

      @Override
      public <T> T deserialize(ByteBuffer bytes, ClassTag<T> tag) {
        return deserialize(bytes, null, tag);
      }

      @Override
      public <T> T deserialize(ByteBuffer bytes, ClassLoader loader, ClassTag<T> tag) {
        throw new UnsupportedOperationException("a shuffle uses only streams");
      }
    };
  }
}
