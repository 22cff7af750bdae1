// This program is the application behind the dashboard: it serves the page, and signs its tokens. The rows go from
// summaryctl run straight to the browser.
package main

import (
	"embed"
	"encoding/json"
	"flag"
	"io/fs"
	"log"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

//go:embed page
var files embed.FS

var summaries = []string{"public.bills", "public.daily_usage", "public.top_users"}

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "where the page is served")
	feeds := flag.String("feeds", "http://127.0.0.1:9478", "where summaryctl run serves feeds")
	tenant := flag.String("tenant", "7", "the tenant that is signed in; a real application takes it from the login")
	flag.Parse()
	secret := os.Getenv("SUMMARYCTL_FEED_SECRET")
	if secret == "" {
		log.Fatal("set SUMMARYCTL_FEED_SECRET to the secret that summaryctl run has")
	}
	page, err := fs.Sub(files, "page")
	if err != nil {
		log.Fatal(err)
	}
	http.Handle("GET /", http.FileServerFS(page))
	http.HandleFunc("GET /access/{summary}", func(w http.ResponseWriter, r *http.Request) {
		summary := r.PathValue("summary")
		claims := jwt.MapClaims{"summary": summary, "key": *tenant, "exp": time.Now().Add(time.Hour).Unix()}
		token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(secret))
		if err != nil || !slices.Contains(summaries, summary) {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		_ = json.NewEncoder(w).Encode(map[string]string{"url": *feeds + "/feeds/" + summary, "token": token}) // the browser may have left
	})
	log.Fatal((&http.Server{Addr: *listen, ReadHeaderTimeout: 10 * time.Second}).ListenAndServe())
}
