package io.lockside;

import java.util.Objects;

/** Checks text before it goes into a request, and escapes it for a log. The server checks the rest. */
final class Text {
  /** Above every limit of the server's, and far below the size of a message that would end a shared stream. */
  private static final int MAX_CHARS = 4096;

  private Text() {}

  static String checked(String what, String text) {
    Objects.requireNonNull(text, what);
    if (text.length() > MAX_CHARS) {
      throw new InvalidException("the " + what + " is too long: " + text.length() + " characters");
    }
    int at = 0;
    while (at < text.length()) {
      int point = text.codePointAt(at);
      // Protobuf would send "?" in its place, which makes different names into one.
      if (point >= Character.MIN_SURROGATE && point <= Character.MAX_SURROGATE) {
        throw new InvalidException("the " + what + " has half of a surrogate pair at index " + at);
      }
      at += Character.charCount(point);
    }
    return text;
  }

  /** In quotes, and with nothing that could end a line or change how one is shown. */
  static String quoted(String text) {
    var quoted = new StringBuilder("\"");
    text.codePoints().forEach(point -> quoted.append(escaped(point)));
    return quoted.append('"').toString();
  }

  private static String escaped(int point) {
    return switch (Character.getType(point)) {
      case Character.CONTROL, Character.FORMAT, Character.LINE_SEPARATOR, Character.PARAGRAPH_SEPARATOR ->
          String.format("\\u%04x", point);
      default -> (point == '"' || point == '\\' ? "\\" : "") + Character.toString(point);
    };
  }
}
