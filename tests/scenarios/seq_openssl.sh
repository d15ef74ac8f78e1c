#!/bin/sh
# Make a key and a certificate, and encrypt with a random salt.
# needs: openssl
set -e
export LC_ALL=C
openssl req -x509 -newkey ed25519 -nodes -keyout key -subj /CN=test -days 1 -out certificate
cat certificate
openssl enc -aes-256-ctr -pbkdf2 -iter 100 -k secret -a -in key | tee encrypted
openssl enc -d -aes-256-ctr -pbkdf2 -iter 100 -k secret -a -in encrypted | cmp - key
