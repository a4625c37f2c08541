import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import ts from "typescript-eslint";

const jest = {
  files: ["test/jest/*.cjs"],
  languageOptions: { globals: { afterAll: false, beforeAll: false, expect: false, jest: false, test: false } },
};

export default defineConfig({ ignores: ["build", "dist", "src/gen"] }, js.configs.recommended, jest, {
  files: ["**/*.ts", "**/*.mts"],
  extends: [ts.configs.strictTypeChecked],
  languageOptions: { parserOptions: { project: ["tsconfig.json", "tsconfig.tools.json"] } },
  rules: {
    "@typescript-eslint/no-floating-promises": [
      "error",
      { allowForKnownSafeCalls: [{ from: "package", package: "node:test", name: "test" }] },
    ],
    // `await using _lease` is the way to hold a lock for a block.
    "@typescript-eslint/no-unused-vars": ["error", { varsIgnorePattern: "^_", argsIgnorePattern: "^_" }],
  },
});
