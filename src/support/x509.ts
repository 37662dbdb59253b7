// The library is CommonJS. Bundled, `import()` of it gives only a default export, while a static import keeps the names.
import * as x509 from "@peculiar/x509";

export { x509 };
