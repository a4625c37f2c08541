package shop;

import static org.awaitility.Awaitility.await;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.lockside.Holder;
import io.lockside.Lockside;
import io.lockside.testing.DevServer;
import io.lockside.testing.LocksideExtension;
import java.io.File;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import org.h2.tools.Server;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.DriverManagerDataSource;

@ExtendWith(LocksideExtension.class)
class TwoInstancesTest {
  private static final Duration PATIENCE = Duration.ofSeconds(100);
  private static final HttpClient HTTP = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();
  private static final List<Process> INSTANCES = new ArrayList<>();
  private static final List<String> URLS = new ArrayList<>();
  private static Server database;
  private static JdbcTemplate sql;

  @BeforeAll
  static void start(DevServer server) throws Exception {
    System.setProperty("h2.bindAddress", "127.0.0.1");
    sql = new JdbcTemplate(new DriverManagerDataSource("jdbc:h2:mem:shop;DB_CLOSE_DELAY=-1", "shop", "shop"));
    sql.execute("create table orders (id bigint primary key, items int); insert into orders values (42, 0)");
    sql.execute("create table reports (pid bigint); create table ticks (pid bigint)");
    database = Server.createTcpServer("-tcpPort", "0").start();
    for (int i = 0; i < 2; i++) {
      INSTANCES.add(instance(server, log(i)));
    }
    for (int i = 0; i < 2; i++) {
      URLS.add("http://127.0.0.1:" + port(INSTANCES.get(i), log(i)));
    }
  }

  @AfterAll
  static void stop() {
    INSTANCES.forEach(instance -> instance.destroyForcibly().onExit().join());
    database.stop();
  }

  @Test
  void nestedLockedCallsLoseNoUpdate() {
    var replies = IntStream.range(0, 60).mapToObj(i -> send("POST", i % 2, "/orders/42/pairs")).toList();
    assertEquals(
        IntStream.rangeClosed(1, 60).mapToObj(pairs -> 2 * pairs).toList(),
        replies.stream().map(reply -> Integer.valueOf(reply.join())).sorted().toList());
    assertEquals("120", send("GET", 0, "/orders/42").join());
    for (String meter : List.of("lockside.client.acquires?tag=outcome:granted", "lockside.locked?tag=outcome:done")) {
      String reading = send("GET", 0, "/actuator/metrics/" + meter).join();
      assertTrue(Pattern.compile("\"COUNT\",\"value\":[1-9]").matcher(reading).find(), reading);
    }
  }

  @Test
  void theJobRunsOnOneInstance(Lockside lockside) throws Exception {
    await().atMost(PATIENCE).until(() -> count("reports") > 0);
    sql.update("delete from ticks");
    for (Process instance : INSTANCES) {
      await().atMost(PATIENCE).until(() -> count("ticks where pid = " + instance.pid()) >= 5);
    }
    assertEquals(1, count("reports"));
    Holder holder = lockside.inspect("report").holders().get(0);
    assertEquals(Holder.State.LINGERING, holder.state());
    assertTrue(holder.owner().contains("(pid " + sql.queryForObject("select pid from reports", Long.class) + ","));
  }

  @Test
  void healthShowsTheServer() {
    var up = Pattern.compile("\"lockside\":\\{(\"details\":\\{[^}]*},)?\"status\":\"UP\"");
    await()
        .atMost(PATIENCE)
        .ignoreExceptions()
        .until(() -> up.matcher(send("GET", 1, "/actuator/health").join()).find());
  }

  private static Path log(int instance) {
    return Path.of("target", "instance-" + instance + ".log");
  }

  private static Process instance(DevServer server, Path log) throws Exception {
    var builder =
        new ProcessBuilder(
            Path.of(System.getProperty("java.home"), "bin", "java").toString(),
            "-XX:TieredStopAtLevel=1",
            "-XX:+UseSerialGC",
            "-cp",
            "target/classes" + File.pathSeparator + Files.readString(Path.of("target/classpath")),
            Shop.class.getName(),
            "--server.port=0",
            "--spring.datasource.url=jdbc:h2:tcp://127.0.0.1:" + database.getPort() + "/mem:shop",
            "--spring.datasource.username=shop",
            "--spring.datasource.password=shop");
    builder.environment().keySet().removeIf(name -> name.startsWith("LOCKSIDE_"));
    builder.environment().put("LOCKSIDE_SERVER", server.address());
    return builder.redirectErrorStream(true).redirectOutput(log.toFile()).start();
  }

  private static String port(Process instance, Path log) throws Exception {
    await().atMost(PATIENCE).until(() -> !instance.isAlive() || Files.readString(log).contains("Started Shop"));
    var started = Pattern.compile("Tomcat started on port (\\d+)").matcher(Files.readString(log));
    assertTrue(instance.isAlive() && started.find(), Files.readString(log));
    return started.group(1);
  }

  private static CompletableFuture<String> send(String method, int instance, String path) {
    var request =
        HttpRequest.newBuilder(URI.create(URLS.get(instance) + path))
            .method(method, HttpRequest.BodyPublishers.noBody())
            .timeout(PATIENCE);
    return HTTP.sendAsync(request.build(), HttpResponse.BodyHandlers.ofString())
        .thenApply(
            response -> {
              assertEquals(200, response.statusCode(), response.body());
              return response.body();
            });
  }

  private static int count(String rows) {
    return sql.queryForObject("select count(*) from " + rows, Integer.class);
  }
}
