package sortless;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.UUID;
import java.util.function.Supplier;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileContext;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Options;
import org.apache.hadoop.fs.Path;

/** Answers the requests of hadoop.rs, through Hadoop's own FileSystem. */
record HadoopFiles(Wire wire, Supplier<Configuration> settings) implements Wire.Handler {
  @Override
  public void answer(String request) throws IOException {
    String url = wire.text(), other = wire.text();
    long start = wire.number();
    int length = wire.count();
    var path = new Path(url);
    var files = path.getFileSystem(settings.get());
    switch (request) {
      case "list" -> {
        var found = new LinkedHashMap<String, FileStatus>();
        if (files.exists(path)) {
          list(files, files.getFileStatus(path), "", found);
        }
        wire.put("ok").put(found.size());
        found.forEach((below, file) -> wire.put(below).put(file.getLen()).put(version(file)));
      }
      case "read" -> {
        var bytes = new byte[length];
        try (var in = files.open(path)) {
          in.readFully(start, bytes);
        }
        if (!version(files.getFileStatus(path)).equals(other)) {
          throw new Failure("it changed while it was being read", new byte[0]);
        }
        wire.put("ok").put(bytes);
      }
      case "hosts" -> {
        var blocks = files.getFileBlockLocations(path, start, 1);
        String hosts = blocks.length > 0 ? String.join("\n", blocks[0].getHosts()) : "";
        wire.put("ok").put(hosts);
      }
      case "create" -> create(files, path);
      case "rename" -> {
        rename(path, new Path(other));
        wire.put("ok");
      }
      case "remove" -> {
        files.delete(path, true);
        wire.put("ok");
      }
      default -> throw new IllegalArgumentException(request);
    }
  }

  private static String version(FileStatus file) {
    return file.getLen() + " at " + file.getModificationTime();
  }

  private static void list(FileSystem files, FileStatus status, String below, Map<String, FileStatus> found) throws IOException {
    if (!status.isDirectory()) {
      found.put(below, status);
      return;
    }
    try {
      for (var child : files.listStatus(status.getPath())) {
        list(files, child, (below.isEmpty() ? "" : below + "/") + child.getPath().getName(), found);
      }
    } catch (FileNotFoundException removed) {
      if (!status.getPath().getName().startsWith(".")) {
        throw removed;
      }
    }
  }

  /** Writes under a hidden name, which takes the file's own at the word to finish. */
  private void create(FileSystem files, Path path) throws IOException {
    if (files.exists(path) && files.getFileStatus(path).isDirectory()) {
      throw new Failure("it is a directory", new byte[0]);
    }
    var hidden = new Path(path.getParent(), ".sortless-" + UUID.randomUUID());
    String order;
    try {
      try (var out = files.create(hidden)) {
        wire.put("ok").flush();
        while ((order = wire.text()).equals("write")) {
          out.write(wire.bytes());
          wire.put("ok").flush();
        }
      }
      if (order.equals("finish")) {
        rename(hidden, path);
      }
    } finally {
      files.delete(hidden, false);
    }
    wire.put("ok");
  }

  /** FileSystem's own rename will not replace a file. */
  private void rename(Path from, Path to) throws IOException {
    FileContext.getFileContext(to.toUri(), settings.get()).rename(from, to, Options.Rename.OVERWRITE);
  }
}
