import javascript from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

export default [
  { ignores: ["dist"] },
  { languageOptions: { globals: globals.node } },
  javascript.configs.recommended,
  ...typescript.configs.recommended,
];
