// Answers each request with its path.
require("http")
  .createServer((request, response) => response.end(`${request.url};`))
  .listen(process.argv[2], "127.0.0.1");
