package io.lockside;

import com.google.common.primitives.Bytes;
import java.io.ByteArrayInputStream;
import java.nio.charset.StandardCharsets;
import java.security.cert.CertificateException;
import java.security.cert.CertificateFactory;
import java.util.Arrays;
import java.util.Base64;
import java.util.regex.Pattern;

/** Wraps a key in OpenSSL's older forms, which cert-manager writes too, in the only form that Java reads. */
final class Pkcs8 {
  private static final Pattern OLD_FORM =
      Pattern.compile("-----BEGIN (?:RSA|EC) PRIVATE KEY-----([A-Za-z0-9+/=\\s]+)-----END");
  private static final int SEQUENCE = 0x30;
  private static final int OCTET_STRING = 0x04;
  private static final byte[] VERSION = {0x02, 1, 0};

  private Pkcs8() {}

  /** Any other text comes back as it is. */
  static String of(String key, String certificate) throws CertificateException {
    var old = OLD_FORM.matcher(key);
    if (!old.find()) {
      return key;
    }
    byte[] bare = Base64.getMimeDecoder().decode(old.group(1));
    byte[] wrapped = der(SEQUENCE, Bytes.concat(VERSION, algorithmOf(certificate), der(OCTET_STRING, bare)));
    return "-----BEGIN PRIVATE KEY-----\n"
        + Base64.getMimeEncoder().encodeToString(wrapped)
        + "\n-----END PRIVATE KEY-----\n";
  }

  /** The first element of the public key's sequence, which is under 128 bytes for RSA and for a named curve. */
  private static byte[] algorithmOf(String certificate) throws CertificateException {
    var pem = new ByteArrayInputStream(certificate.getBytes(StandardCharsets.UTF_8));
    byte[] key = CertificateFactory.getInstance("X.509").generateCertificate(pem).getPublicKey().getEncoded();
    int start = key[1] < 0 ? 2 + (key[1] & 0x7f) : 2;
    return Arrays.copyOfRange(key, start, start + 2 + key[start + 1]);
  }

  private static byte[] der(int tag, byte[] body) {
    int size = body.length;
    byte[] length;
    if (size < 0x80) {
      length = new byte[] {(byte) size};
    } else if (size < 0x100) {
      length = new byte[] {(byte) 0x81, (byte) size};
    } else {
      length = new byte[] {(byte) 0x82, (byte) (size >> 8), (byte) size};
    }
    return Bytes.concat(new byte[] {(byte) tag}, length, body);
  }
}
