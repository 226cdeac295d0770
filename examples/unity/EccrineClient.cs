// A client for `eccrine run --websocket PORT`, using only the .NET standard library.
// Copy it into a Unity project's Assets. WebGL builds have no System.Net.WebSockets.

using System;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.Diagnostics;
using System.Globalization;
using System.IO;
using System.Net.WebSockets;
using System.Text;
using System.Text.RegularExpressions;
using System.Threading;
using System.Threading.Tasks;

namespace Eccrine
{
    /// <summary>
    /// Receives one wearer's messages in the background, and reconnects when the daemon restarts.
    /// Call <see cref="Poll"/> each frame, and use the other members from that thread only.
    /// </summary>
    public sealed class EccrineClient : IDisposable
    {
        const double StaleSeconds = 3;
        const int MaxQueuedMessages = 1000;
        const int ReconnectMilliseconds = 1000;

        struct ReceivedMessage
        {
            public Dictionary<string, object> Fields;
            public double Seconds;
        }

        readonly ConcurrentQueue<ReceivedMessage> queue = new ConcurrentQueue<ReceivedMessage>();
        readonly Dictionary<string, ReceivedMessage> latestByKind =
            new Dictionary<string, ReceivedMessage>();
        readonly CancellationTokenSource cancellation = new CancellationTokenSource();
        readonly Stopwatch clock = Stopwatch.StartNew();
        volatile bool isConnected;

        /// <param name="wearer">Null or empty follows the first wearer whose message arrives.</param>
        /// <param name="kinds">The kinds of message to receive, separated by commas.</param>
        public EccrineClient(int port = 8765, string wearer = null, string kinds = "arousal,heart,scr")
        {
            Wearer = string.IsNullOrEmpty(wearer) ? null : wearer;
            var filter = Wearer == null ? "" : "&wearer=" + Uri.EscapeDataString(Wearer);
            var uri = new Uri($"ws://127.0.0.1:{port}/?kind={Uri.EscapeDataString(kinds)}{filter}");
            Task.Run(() => RunConnectionLoop(uri, cancellation.Token));
        }

        /// <summary>
        /// Raised by <see cref="Poll"/> for each message. A value is a double, string, bool, null,
        /// List&lt;object&gt; or Dictionary&lt;string, object&gt;.
        /// </summary>
        public event Action<Dictionary<string, object>> MessageReceived;

        public string Wearer { get; private set; }

        public bool IsConnected => isConnected;

        /// <summary>From 0 to 1. Null on bad signal, or after 3 s without a message.</summary>
        public double? ArousalIndex => GetLatestNumber("arousal", "index");

        /// <summary>Null on bad signal, or after 3 s without a message.</summary>
        public double? HeartRateBpm => GetLatestNumber("heart", "bpm");

        /// <summary>Apply the messages that have arrived. It never blocks.</summary>
        public void Poll()
        {
            ReceivedMessage message;
            while (queue.TryDequeue(out message))
            {
                var wearer = (string)message.Fields["wearer"];  // null in `status`
                Wearer = Wearer ?? wearer;
                if (wearer != null && wearer != Wearer) continue;
                latestByKind[(string)message.Fields["kind"]] = message;
                MessageReceived?.Invoke(message.Fields);
            }
        }

        public void Dispose() => cancellation.Cancel();

        double? GetLatestNumber(string kind, string field)
        {
            ReceivedMessage message;
            if (!latestByKind.TryGetValue(kind, out message)) return null;
            var isStale = clock.Elapsed.TotalSeconds - message.Seconds > StaleSeconds;
            return isStale ? null : message.Fields[field] as double?;
        }

        async Task RunConnectionLoop(Uri uri, CancellationToken token)
        {
            while (!token.IsCancellationRequested)
            {
                try
                {
                    using (var socket = new ClientWebSocket())
                    {
                        socket.Options.Proxy = null;
                        await socket.ConnectAsync(uri, token);
                        isConnected = true;
                        await ReceiveMessages(socket, token);
                    }
                }
                catch (Exception error) when (error is WebSocketException || error is IOException)
                {
                    // The daemon is not running, or has stopped.
                }
                finally
                {
                    isConnected = false;
                }
                await Task.Delay(ReconnectMilliseconds, token);
            }
        }

        async Task ReceiveMessages(ClientWebSocket socket, CancellationToken token)
        {
            var buffer = new ArraySegment<byte>(new byte[16384]);
            var body = new MemoryStream();
            while (true)
            {
                var result = await socket.ReceiveAsync(buffer, token);
                if (result.MessageType == WebSocketMessageType.Close) return;
                body.Write(buffer.Array, 0, result.Count);
                if (!result.EndOfMessage) continue;
                var parser = new JsonParser(Encoding.UTF8.GetString(body.ToArray()));
                var fields = (Dictionary<string, object>)parser.ReadValue();
                queue.Enqueue(new ReceivedMessage { Fields = fields, Seconds = clock.Elapsed.TotalSeconds });
                body.SetLength(0);
                ReceivedMessage oldest;
                if (queue.Count > MaxQueuedMessages) queue.TryDequeue(out oldest);
            }
        }
    }

    /// <summary>
    /// Parses the daemon's JSON, which is valid and has no whitespace. Unity's JsonUtility has no
    /// nullable fields, so with it a missing measurement could not be told from 0.
    /// </summary>
    sealed class JsonParser
    {
        readonly string text;
        int index;

        public JsonParser(string text) { this.text = text; }

        public object ReadValue()
        {
            switch (text[index])
            {
                case '{':
                    var fields = new Dictionary<string, object>();
                    ReadItems('}', () => { var key = ReadString(); index++; fields[key] = ReadValue(); });
                    return fields;
                case '[':
                    var items = new List<object>();
                    ReadItems(']', () => items.Add(ReadValue()));
                    return items;
                case '"':
                    return ReadString();
            }
            var end = text.IndexOfAny(new[] { ',', ']', '}' }, index);
            var literal = text.Substring(index, end - index);
            index = end;
            if (literal == "null") return null;
            if (literal == "true" || literal == "false") return literal == "true";
            return double.Parse(literal, NumberStyles.Float, CultureInfo.InvariantCulture);
        }

        void ReadItems(char closingBracket, Action readItem)
        {
            for (index++; text[index] != closingBracket; )
            {
                readItem();
                if (text[index] == ',') index++;
            }
            index++;
        }

        string ReadString()
        {
            var start = ++index;
            while (text[index] != '"') index += text[index] == '\\' ? 2 : 1;
            // JSON's escapes are a subset of those of regular expressions.
            return Regex.Unescape(text.Substring(start, index++ - start));
        }
    }
}
