import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.*;
import java.util.*;
import org.postgresql.PGConnection;
import org.postgresql.util.PSQLException;
import org.postgresql.util.ServerErrorMessage;

/**
 * Loads a CSV file into the table child: Load CALL FILE. The PG* variables name the server. Prints
 * what the driver returned, or the fields of the server's error.
 */
public class Load {
  public static void main(String[] args) throws Exception {
    String call = args[0];
    Path path = Path.of(args[1]);
    Map<String, String> env = System.getenv();
    String url =
        "jdbc:postgresql://%s:%s/%s?reWriteBatchedInserts=%b"
            .formatted(env.get("PGHOST"), env.get("PGPORT"), env.get("PGDATABASE"), call.equals("rewrite"));
    try (Connection conn = DriverManager.getConnection(url, env.get("PGUSER"), env.get("PGPASSWORD"))) {
      conn.setAutoCommit(false);
      System.out.println(call.equals("copy") ? copy(conn, path) : batch(conn, path, call.equals("keys")));
      conn.commit();
    } catch (SQLException e) {
      // A batch's own message names the entry that failed.
      System.out.println(e.getMessage());
      if (e instanceof BatchUpdateException batch) {
        System.out.println(Arrays.toString(batch.getUpdateCounts()));
        e = batch.getNextException();
      }
      ServerErrorMessage m = ((PSQLException) e).getServerErrorMessage();
      if (m == null) throw e;
      System.out.println(
          Arrays.asList(m.getSQLState(), m.getDetail(), m.getWhere(), m.getSchema(), m.getTable(), m.getConstraint()));
      System.exit(1);
    }
  }

  static Object copy(Connection conn, Path path) throws Exception {
    return conn.unwrap(PGConnection.class)
        .getCopyAPI()
        .copyIn("COPY child FROM STDIN (FORMAT csv)", Files.newInputStream(path));
  }

  static Object batch(Connection conn, Path path, boolean wantKeys) throws Exception {
    PreparedStatement insert =
        conn.prepareStatement(
            "INSERT INTO child (id, parent_id, note) VALUES (?, ?, ?)",
            wantKeys ? Statement.RETURN_GENERATED_KEYS : Statement.NO_GENERATED_KEYS);
    for (String line : Files.readAllLines(path)) {
      String[] fields = line.split(",");
      insert.setLong(1, Long.parseLong(fields[0]));
      insert.setObject(2, fields[1].isEmpty() ? null : Long.valueOf(fields[1]), Types.BIGINT);
      insert.setString(3, fields[2]);
      insert.addBatch();
    }
    List<Object> results = new ArrayList<>(List.of(Arrays.toString(insert.executeBatch())));
    if (wantKeys) {
      for (ResultSet keys = insert.getGeneratedKeys(); keys.next(); ) results.add(keys.getLong(1));
    }
    return results;
  }
}
