package io.lockside;

/** A server's release, and the namespace that keeps its locks apart from others in the same Redis. */
public record ServerInfo(String version, String namespace) {}
