import java.io.*;
import java.sql.*;

/**
 * Batch MODE ORDERS. MODE is "batch", or the number of orders to commit with their lines at a time.
 * startProgram in drivers.go describes the conversation.
 */
public class Batch {
  public static void main(String[] args) throws Exception {
    int orders = Integer.parseInt(args[1]);
    System.out.println("JDBC " + org.postgresql.util.DriverInfo.DRIVER_VERSION);
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
    for (String addr; (addr = requests.readLine()) != null; ) {
      String url = "jdbc:postgresql://" + addr + "/" + System.getenv("PGDATABASE") + "?sslmode=disable";
      try (Connection conn = DriverManager.getConnection(url, System.getenv("PGUSER"), System.getenv("PGPASSWORD"))) {
        conn.setAutoCommit(false);
        if (args[0].equals("batch")) {
          oneBatch(conn, orders);
        } else {
          withLines(conn, orders, Integer.parseInt(args[0]));
        }
      }
      System.out.println();
    }
  }

  static void addOrder(PreparedStatement insert, int i) throws SQLException {
    insert.setInt(1, (int) (i * 7919L % 10_000) + 1);
    insert.setString(2, "note on order " + i);
    insert.addBatch();
  }

  static void oneBatch(Connection conn, int orders) throws SQLException {
    PreparedStatement insert = conn.prepareStatement("INSERT INTO orders (customer_id, note, store_id) VALUES (?, ?, ?)");
    for (int i = 0; i < orders; i++) {
      insert.setInt(3, i * 31 % 1000 + 1);
      addOrder(insert, i);
    }
    insert.executeBatch();
    conn.commit();
  }

  static void withLines(Connection conn, int orders, int perCommit) throws SQLException {
    PreparedStatement order = conn.prepareStatement("INSERT INTO orders (customer_id, note) VALUES (?, ?)", new String[] {"id"});
    PreparedStatement line = conn.prepareStatement("INSERT INTO lines (order_id, quantity) VALUES (?, ?)");
    for (int first = 0; first < orders; first += perCommit) {
      for (int i = first; i < first + perCommit; i++) {
        addOrder(order, i);
      }
      order.executeBatch();
      for (ResultSet keys = order.getGeneratedKeys(); keys.next(); ) {
        for (int quantity = 1; quantity <= 4; quantity++) {
          line.setLong(1, keys.getLong(1));
          line.setInt(2, quantity);
          line.addBatch();
        }
      }
      line.executeBatch();
      conn.commit();
    }
  }
}
