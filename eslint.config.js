import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["dist/", "npm/native/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error", "no-eval": "error", "no-implied-eval": "error" } },
  { files: ["npm/**"], languageOptions: { globals: globals.node } },
  { files: ["internal/webui/static/**", "e2e/testdata/*.js"], languageOptions: { globals: globals.browser } },
];
