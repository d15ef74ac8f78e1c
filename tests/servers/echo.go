// Answers each request with its path.
package main

import (
	"io"
	"net/http"
	"os"
)

func main() {
	echo := func(response http.ResponseWriter, request *http.Request) {
		io.WriteString(response, request.URL.Path+";")
	}
	panic(http.ListenAndServe("127.0.0.1:"+os.Args[1], http.HandlerFunc(echo)))
}
